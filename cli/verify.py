"""`earthtally verify`."""

import sys

from ..storage.catalog import open_lake, refresh_catalog
from ..storage.lake import Lake
from ..storage.upkeep import strays, verify


def verify_lake(lake: Lake) -> None:
    count, faults = verify(open_lake(lake))
    refresh_catalog(lake)
    for name in strays(lake):
        print(f"{name} was not written by earthtally, and is ignored.")
    for fault in faults:
        print(f"{fault}.")
    if faults:
        sys.exit(f"Error: {len(faults)} of the lake's files must be made again. `earthtally run` does that.")
    print(f"All {count:,} files of results are intact.")
