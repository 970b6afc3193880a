# Dagster's settings. earthtally writes this file once, and then leaves it to you.
telemetry:
  enabled: false
nux:
  enabled: false
# Both limits default to none. A pool by run, unlike one by step, holds no slot that a killed run could keep.
concurrency:
  runs:
    max_concurrent_runs: 2
  pools:
    default_limit: 1
    granularity: run
retention:
  sensor:
    purge_after_days:
      skipped: 2
