"""Reading and checking a study file."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import PrivateAttr, ValidationError

from ..core.errors import EarthtallyError, suggest
from ..core.paths import Paths
from ..core.remote.servers import Servers
from ..core.text import decode
from .destruction import Destruction, Site
from .detection import Detector
from .fairness import Audit
from .imagery import Imagery
from .operations import Compute, Report, Schedule, Sql
from .poverty import Survey
from .section import Section

OUTSIDE_QUOTES = re.compile(r"""("[^"]*"|'[^']*')|\u00a0""")
TOML_SLIPS = {"“”‘’": "Use straight quotes.", "\\": "Write paths with /, or in 'single quotes'."}


class Study(Section):
    detectors: dict[str, Detector] = {}
    imagery: dict[str, Imagery] = {}
    surveys: dict[str, Survey] = {}
    audits: dict[str, Audit] = {}
    sites: dict[str, Site] = {}
    destruction: Destruction = Destruction()
    compute: Compute = Compute()
    schedule: Schedule = Schedule()
    report: Report = Report()
    sql: Sql = Sql()
    _file: Path = PrivateAttr()
    _servers: Servers = PrivateAttr(default_factory=Servers)

    @property
    def servers(self) -> Servers:
        return self._servers

    @property
    def file(self) -> Path:
        return self._file

    @property
    def root(self) -> Path:
        return self._file.parent

    def surveys_on(self, imagery: str) -> list[Survey]:
        return [survey for survey in self.surveys.values() if imagery in (survey.imagery, survey.map_imagery)]

    @property
    def imaged_sites(self) -> list[Site]:
        return [site for site in self.sites.values() if site.is_imaged]

    def detectors_of(self, imagery: str | None) -> list[Detector]:
        if imagery is None:
            return []
        chosen = self.imagery[imagery].detectors
        return [detector for name, detector in self.detectors.items() if chosen is None or name in chosen]


def load_study(file: Path) -> Study:
    file = file.resolve()
    if not file.is_file():
        raise EarthtallyError(f"There is no study file at {file}. Pass --study, or write one with `earthtally init`.")
    try:
        study = Study.model_validate(_parse(file))
    except ValidationError as error:
        raise EarthtallyError(f"{file.name}: {_explain(error)}") from None
    study._file = file
    for key, name, value in walk(study):
        if isinstance(value, Paths):
            value.place(file.parent, key, study.servers)
        elif isinstance(value, Section):
            value.place(key, name)
    _check_references(study)
    return study


def _parse(file: Path) -> dict[str, Any]:
    """Text copied from a web page or a chat may bring its code fence and no-break spaces with it."""
    lines = ["" if line.startswith("```") else line for line in re.split(r"\r\n|\r|\n", decode(file.read_bytes()))]
    lines = [OUTSIDE_QUOTES.sub(lambda found: found[1] or " ", line) for line in lines]
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = lines[int(number[1]) - 1] if number else ""
        advice = next((advice for marks, advice in TOML_SLIPS.items() if set(marks) & set(line)), "")
        raise EarthtallyError(f"{file.name} is not valid TOML: {error}. {advice}".strip()) from None


def walk(value: Any, key: str = "", name: str = "") -> Iterator[tuple[str, str, Any]]:
    """The value and everything inside it, each with its dotted key and its own name."""
    yield key, name, value
    if isinstance(value, Section | dict):
        for field, inner in dict(value).items():
            yield from walk(inner, f"{key}.{field}" if key else field, field)
    elif isinstance(value, list):
        for inner in value:
            yield from walk(inner, key, name)


def section_within(annotation: Any) -> type[Section] | None:
    """The section that a field's type holds, however it is wrapped."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_within, get_args(annotation))), None)


def _explain(error: ValidationError) -> str:
    # A misspelt key is also reported as a missing one, and the spelling is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [part for part in fault["loc"] if isinstance(part, str)]
    where = ".".join(path)
    if fault["type"] == "extra_forbidden":
        return f'unknown key "{where}". {suggest(path[-1], _keys_at(path[:-1]))}'
    if fault["type"] == "missing":
        return f'{".".join(path[:-1])} needs "{path[-1]}".'
    if fault["type"] == "value_error":
        return f"{where} {fault['msg'].removeprefix('Value error, ')}."
    if fault["type"] == "model_type":
        return f"{where} should be a table of keys, as in [surveys.NAME] or {{ key = value }}."
    return f"{where} is {fault['input']!r}. {fault['msg']}."


def _keys_at(path: list[str]) -> list[str]:
    section: type[Section] = Study
    parts = iter(path)
    for part in parts:
        annotation = section.model_fields[part].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(parts, None)
        section = section_within(annotation) or section
    return [field.alias or name for name, field in section.model_fields.items()]


def _check_references(study: Study) -> None:
    def need(name: str | None, among: Mapping[str, Section], key: str) -> None:
        if name is not None and name not in among:
            raise EarthtallyError(
                f'{study.file.name}: {key} names "{name}", which is not in it. {suggest(name, among)}'
            )

    for kind, named in dict(study).items():
        if isinstance(named, dict) and len({name.casefold() for name in named}) < len(named):
            raise EarthtallyError(f"{study.file.name}: two names under {kind} differ only in letter case.")
    for imagery in study.imagery.values():
        for detector in imagery.detectors or []:
            need(detector, study.detectors, imagery.key("detectors"))
        if imagery.surveys_only and not study.surveys_on(imagery.name):
            raise EarthtallyError(f"{study.file.name}: {imagery.key('surveys_only')} is set, but no survey uses it.")
    for survey in study.surveys.values():
        need(survey.imagery, study.imagery, survey.key("imagery"))
        need(survey.map_imagery, study.imagery, survey.key("map.imagery"))
        for detector in study.detectors_of(survey.imagery) if survey.map else []:
            if detector not in study.detectors_of(survey.map_imagery):
                raise EarthtallyError(
                    f'{study.file.name}: the detector "{detector.name}" must scan {survey.key("map.imagery")} too.'
                )
        if not (study.detectors_of(survey.imagery) or survey.columns or survey.objects or survey.rasters):
            raise EarthtallyError(
                f"{study.file.name}: {survey.key()} has no features, as no detector scans its imagery."
            )
    for audit in study.audits.values():
        need(audit.survey, study.surveys, audit.key("survey"))
        outcomes = (
            [study.surveys[audit.survey].target]
            if audit.survey
            else [*(audit.outcomes or []), *audit.predictions, *audit.rasters]
        )
        for field in ("rasters", "outcome_se", "higher_is"):
            for name in getattr(audit, field):
                if name.casefold() not in map(str.casefold, outcomes):
                    raise EarthtallyError(
                        f'{study.file.name}: {audit.key(field)} names "{name}", which is not an outcome. '
                        f"{suggest(name, outcomes)}"
                    )
    if "all" in study.sites:
        raise EarthtallyError(
            f'{study.file.name}: no site may be named "all", which the scores use for all sites pooled.'
        )
