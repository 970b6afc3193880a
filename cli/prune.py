"""`earthtally prune`: the only command that deletes a result."""

import shutil
from collections.abc import Callable

from ..assets.common import StudyPlan
from ..planner.runner import publish
from ..storage.upkeep import unused_files


def prune_lake(plan: StudyPlan, confirm: Callable[[], bool]) -> None:
    with plan.lake.writing():
        plan = plan.again()
        orphans = {table: plan.orphans(step) for step in plan.all_steps for table in step.tables}
        unused = unused_files(plan.lake, orphans)
        if not unused:
            print("There is nothing to prune.")
            return
        sizes = [sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path])) for path in unused]
        for path, size in zip(unused, sizes, strict=True):
            print(plan.shareable(f"{size / 1e6:10.2f} MB  {plan.lake.name_of(path)}"))
        if not confirm():
            print("Nothing was deleted.")
            return
        for path in unused:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        print(f"Deleted {len(unused)} items, {sum(sizes) / 1e6:.1f} MB.")
    publish(plan.again())
