"""`pricing init`: a folder with raw/, the settings that its files seem to need, and what those settings read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from pricing_pipeline.core.errors import InputError, PricingError, TotalsError, counted, some_of
from pricing_pipeline.graph.session import open_session
from pricing_pipeline.graph.step import ProjectStep, with_ancestors
from pricing_pipeline.loading.files import format_of, list_files
from pricing_pipeline.loading.formats import FORMATS
from pricing_pipeline.loading.guess import Guess, guess_settings
from pricing_pipeline.project import Project
from pricing_pipeline.settings.file import as_toml, load_settings, settings_template
from pricing_pipeline.steps import STEPS
from pricing_pipeline.storage.store import Store

_TOTALS = """
    SELECT min(date), max(date), count(DISTINCT product_id), count(DISTINCT store_id), sum(units), sum(units * price)
    FROM logs
"""


@dataclass(frozen=True)
class _Trial(Project):
    """Reads a project's files, and stores nothing in it."""

    of: Path

    @property
    def raw(self) -> Path:
        return Project(self.of).raw


def start_project(project: Project) -> Iterator[str]:
    """Yields what to tell the user. Settings that exist are never changed, and no file is moved."""
    project.raw.mkdir(parents=True, exist_ok=True)
    settings = load_settings(project.settings)
    in_raw = [file.name for file in list_files(project.raw) if format_of(file.name) in FORMATS]
    beside = [] if in_raw else sorted(p.name for p in project.folder.iterdir() if format_of(p.name) in FORMATS)
    try:
        guess = guess_settings(project.raw if in_raw else project.folder, in_raw or beside, settings)
    except InputError as error:
        guess = Guess(notes=[f"No settings are proposed. {error}"])

    proposed: dict[str, Mapping[str, object]] = {"columns": guess.columns, "input": guess.input}
    is_new, found = not project.settings.exists(), []
    for may_retry in (is_new, False) if in_raw or settings.sources else ():
        try:
            found = _what_is_read(
                project, settings_template(proposed) if is_new else project.settings.read_text("utf-8")
            )
        except PricingError as error:
            found = [f"\nThe logs cannot be loaded yet. {error}\n"]
            if may_retry and isinstance(error, TotalsError):  # which all the lines show better than the first ones
                guess.columns["revenue"] = guess.columns.pop("price", "price")
                continue
        break
    if is_new:
        project.settings.write_text(settings_template(proposed), encoding="utf-8")
    yield f"Wrote {project.settings}." if is_new else f"Kept {project.settings} as it is."
    for section, given in {"columns": settings.columns.keys(), "input": settings.input.model_fields_set}.items():
        if new := {name: value for name, value in proposed[section].items() if name not in given}:
            yield f"Proposed under [{section}]:"
            yield from (f"  {line}" for line in as_toml(new).splitlines())
    yield from guess.notes
    if beside:
        yield f"Move {some_of(beside)} into {project.raw}."
    elif found:
        yield from found
    else:
        yield f"Put your logs, and a products file if you have one, in {project.raw}."
    yield f"Then: pricing run {project.folder}"


def _what_is_read(project: Project, settings: str) -> list[str]:
    with TemporaryDirectory(prefix=".trial", dir=project.folder) as folder:
        trial = _Trial(Path(folder), project.folder)
        trial.settings.write_text(settings, encoding="utf-8")
        with open_session(trial, STEPS) as session:
            for step in with_ancestors(STEPS, ["checked_logs"]):
                cast(ProjectStep, step).run(session)
            return list(_totals(session.store))


def _totals(store: Store) -> Iterator[str]:
    ((first, last, products, stores, units, revenue),) = store.rows(_TOTALS)
    yield "\nRead with these settings. Compare it with your till:"
    yield f"  dates     {first} to {last}"
    yield f"  products  {products:,}" + (f", in {counted(stores, 'store')}" if stores else "")
    yield f"  units     {f'{units:,.2f}'.removesuffix('.00')}"
    yield f"  revenue   {revenue:,.2f}"
    for (message,) in store.rows(
        "SELECT message FROM findings WHERE check_name = 'rejected_rows' OR severity != 'info'"
    ):
        yield message
    yield ""
