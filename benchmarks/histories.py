"""The test of random histories, many times over: `histories.py WEIGHTS [FIRST_SEED] [COUNT]`.

WEIGHTS is the detector that `earthtally demo` trains, in its lake's weights/.
"""

import logging
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from histories import History, World


def main(weights: Path, first: int = 0, count: int = 1000) -> None:
    logging.getLogger("earthtally").setLevel(logging.ERROR)
    acts, failed, start = Counter(), [], time.monotonic()
    with tempfile.TemporaryDirectory() as shared:
        world = World(Path(shared), weights)
        for seed in range(first, first + count):
            with tempfile.TemporaryDirectory() as folder:
                history = History(world, Path(folder), seed)
                try:
                    history.live()
                except Exception:
                    failed.append(seed)
                    print(f"Seed {seed} fails after {history.events}\n{traceback.format_exc(-4)}", flush=True)
                acts.update(event.split()[0] for event in history.events)
    print(f"{count - len(failed)} of {count} histories pass, in {time.monotonic() - start:.0f} s: {dict(acts)}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
