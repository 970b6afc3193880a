"""`earthtally status`."""

import polars as pl
from rich.console import Console
from rich.table import Table

from ..assets.common import StudyPlan
from ..planner.runner import publish
from ..planner.states import State
from .run import report_strays

STATES = [state.value for state in State]
REASONS_PER_TABLE = 5


def print_status(plan: StudyPlan) -> None:
    states = publish(plan)
    counts, lines = Table("table", *STATES, box=None), []
    for name in (table.name for step in plan.all_steps for table in step.tables):
        own = states.filter(table_name=name)
        if own.height:
            counts.add_row(name, *(str((own["state"] == state).sum() or "") for state in STATES))
        reasons = (
            own.drop_nulls("reason").group_by("state", "reason").agg(pl.first("key"), pl.len()).sort("state", "key")
        )
        for state, reason, key, count in reasons.head(REASONS_PER_TABLE).rows():
            more = f" and {count - 1} more" if count > 1 else ""
            lines.append(f"{name} [{key}{more}] is {state}: {reason}")
        if reasons.height > REASONS_PER_TABLE:
            lines.append(f"{name} has more reasons, in the view `partitions`.")
    Console().print(counts)
    print("", *map(plan.shareable, lines or ["Everything is fresh."]), sep="\n")
    report_strays(plan)
