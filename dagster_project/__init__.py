"""The Dagster code location: assets, jobs, the schedule and the sensor."""
