"""Two studies and someone else's job in one Dagster instance."""

import dagster as dg
import pandas as pd
import polars as pl
from support import hamlet_study
from ticker import Ticker

from earthtally import open_study
from earthtally.dagster_project import instance as instances


def test_two_studies_and_a_foreign_job_leave_each_other_alone(tmp_path, weights, monkeypatch):
    monkeypatch.setattr(instances, "START_GRACE_S", -1)
    settled = "[schedule]\nsettle_seconds = 0"
    first, second = (hamlet_study(tmp_path / str(places), weights, places, settled) for places in (3, 4))

    @dg.job
    def theirs():
        dg.op(name="wait")(lambda: None)()

    @dg.asset(ins={"other": dg.AssetIn(["b", "coverage"])})
    def both(coverage: pl.DataFrame, other: pd.DataFrame):
        return [len(coverage), len(other)]

    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["hamlets"]))
    def mine(clusters):
        return clusters.height

    own = dg.Definitions([both, mine], jobs=[theirs], executor=dg.multiprocess_executor)
    definitions = dg.Definitions.merge(open_study(first).definitions(), open_study(second).definitions("b"), own)
    dg.Definitions.validate_loadable(definitions)
    with dg.instance_for_test() as instance:
        foreign = instance.create_run_for_job(theirs, status=dg.DagsterRunStatus.STARTED)
        tickers = [Ticker(None, definitions, instance, name) for name in ("new_files", "b_new_files")]
        assert [ticker.until_quiet()[-1] for ticker in tickers] == ["report", "b_make_report"]
        assert [ticker.until_quiet() for ticker in tickers] == [[], []]
        assert instance.get_run_by_id(foreign.run_id).status == dg.DagsterRunStatus.STARTED
        cells = [instance.get_materialized_partitions(dg.AssetKey(key)) for key in (["coverage"], ["b", "coverage"])]
        assert [*map(len, cells)] == [3, 4]

        job = definitions.resolve_implicit_global_asset_job_def()
        result = job.execute_in_process(instance=instance, asset_selection=[both.key])
        assert result.output_for_node("both") == [3, 4]
        together = [dg.AssetKey("clusters"), dg.AssetKey("cluster_features"), mine.key]
        result = job.execute_in_process(instance=instance, asset_selection=together, partition_key="hamlets")
        assert result.output_for_node("mine") == 27
