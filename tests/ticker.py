"""Dagster without its daemon."""

import dagster as dg

from earthtally import open_study
from earthtally.dagster_project.in_process import QUIET
from earthtally.dagster_project.instance import open_instance
from earthtally.dagster_project.lakehouse import Lakehouse


def lakehouse_of(study):
    return Lakehouse(study / "earthtally.toml", study / "lake")


class Ticker:
    """Evaluates the sensor and carries out its requests, as the daemon does."""

    def __init__(self, study, definitions=None, instance=None, sensor="new_files"):
        self.definitions = definitions or open_study(study).definitions()
        self.instance = instance or open_instance(lakehouse_of(study))
        self.sensor, self.cursor, self.run_keys = sensor, None, set()

    def run(self, job, tags=None, settings=None):
        job = self.definitions.resolve_job_def(job)
        return job.execute_in_process(QUIET | (settings or {}), self.instance, tags=tags, raise_on_error=False)

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        tick = self.definitions.resolve_sensor_def(self.sensor).evaluate_tick(context)
        self.cursor = tick.cursor
        return tick

    def until_quiet(self):
        started = []
        while requests := [each for each in self.tick().run_requests if each.run_key not in self.run_keys]:
            for request in requests:
                self.run_keys.add(request.run_key)
                started.append(request.job_name.removeprefix("make_"))
                self.run(request.job_name, request.tags)
        return started

    def check(self, asset, name="up_to_date"):
        """The latest result: "ok", "WARN" or "ERROR", and its description."""
        key = dg.AssetCheckKey(dg.AssetKey(asset), name)
        last = self.instance.event_log_storage.get_latest_asset_check_execution_by_key([key])[key].evaluation
        return "ok" if last.passed else last.severity.value, last.description

    def shown(self, asset, key):
        """A partition's colour in the UI."""
        partitions = self.definitions.resolve_asset_graph().get(dg.AssetKey(asset)).partitions_def
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            status = (self.instance.get_status_by_partition(dg.AssetKey(asset), [key], partitions) or {}).get(key)
        return status.value if status else "MISSING"

    def events(self, asset):
        records = self.instance.fetch_materializations(dg.AssetKey(asset), limit=1000).records
        return [record.asset_materialization for record in records]
