"""`earthtally prune`: the only command that deletes a result."""

import shutil
from collections.abc import Callable

from ..assets.mechanism.plan import Plan
from ..assets.mechanism.runner import publish, set_aside_orphans


def prune_lake(plan: Plan, confirm: Callable[[], bool]) -> None:
    with plan.lake.writing():
        set_aside_orphans(plan, plan.all_steps)
        publish(plan)
        unused = plan.lake.unused()
        if not unused:
            print("There is nothing to prune.")
            return
        sizes = [sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path])) for path in unused]
        for path, size in zip(unused, sizes, strict=True):
            print(f"{size / 1e6:10.2f} MB  {path.relative_to(plan.lake.root)}")
        if not confirm():
            print("Nothing was deleted.")
            return
        for path in unused:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        print(f"Deleted {len(unused)} items, {sum(sizes) / 1e6:.1f} MB.")
