"""`earthtally init`."""

import shlex
from pathlib import Path

from ..core.errors import EarthtallyError, suggest

JOBS = ("poverty", "destruction", "audit", "objects")
HEADING = "# Paths start from this file's folder, and any may be a glob, a URL or a list.\n"


def write_study(words: list[str]) -> None:
    """The words are a job, a folder, both or neither."""
    job = words[0].lower() if words and words[0].lower() in JOBS else None
    folders = words[1:] if job else words
    if len(folders) > 1 and not job:
        raise EarthtallyError(f'There is no job "{words[0]}". {suggest(words[0], JOBS)}')
    if len(folders) > 1:
        raise EarthtallyError(f"init takes one job and one folder, as in: earthtally init {job} my-study")

    file = Path(*folders, "earthtally.toml")
    if file.exists():
        raise EarthtallyError(f"{file} exists already, and is left as it is.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(HEADING + (_template(job) if job else _every_job()), encoding="utf-8")

    option = f" --study {shlex.quote(str(file))}" if folders else ""
    advice = "Put in the names of your own files and columns" if job else "Uncomment the sections that you need"
    print(f"Wrote {file}. {advice}, then: earthtally check{option}")
    if not job:
        print(f"For a short study of one job, name it: earthtally init {'|'.join(JOBS)}")


def _template(job: str) -> str:
    return Path(__file__).with_name("templates").joinpath(f"{job}.toml").read_text(encoding="utf-8")


def _every_job() -> str:
    lines = [line for job in JOBS for line in ["", *_template(job).splitlines()]]
    return "".join(f"# {line}\n" if line else "\n" for line in lines)
