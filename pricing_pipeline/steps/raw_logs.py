"""Bring the staged lines up to date with raw/ and the sources, reading only what is new or may have changed."""

import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from pricing_pipeline import last_run, progress
from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.contracts.sources import RawFile
from pricing_pipeline.core.contracts.stored import REJECTED_ROWS
from pricing_pipeline.core.contracts.tables import table, text
from pricing_pipeline.core.errors import InputError, counted
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, project_step
from pricing_pipeline.loading.files import digest_of, export_of, list_files, was_never_data
from pricing_pipeline.loading.remote import Bucket, query_grids
from pricing_pipeline.loading.sources import read_sources, require_agreement, sources_of_tables
from pricing_pipeline.project import digest_of_text
from pricing_pipeline.settings.model import SourceSettings
from pricing_pipeline.storage import staging
from pricing_pipeline.storage.fetches import last_fetched, settle_fetch
from pricing_pipeline.storage.gate import kept_in_words
from pricing_pipeline.storage.logs import list_unusable_lines, match_controls
from pricing_pipeline.storage.overlaps import settle_overlaps
from pricing_pipeline.storage.prices import fill_prices, require_sense
from pricing_pipeline.storage.product_history import note_last_date
from pricing_pipeline.storage.provenance import sources_of
from pricing_pipeline.storage.store import column_list
from pricing_pipeline.storage.versions import replace_older
from pricing_pipeline.version import code_version

RAW_LOGS = table(
    "raw_logs",
    "Every data line of the log files in raw/, typed, with its file and line number. Only changed files are read.",
    file=REJECTED_ROWS.columns["file"],
    line=REJECTED_ROWS.columns["line"],
    problem=text("Why the line cannot be used, if it cannot.", nullable=True),
    **LOGS.columns,
)


@project_step(
    RAW_LOGS,
    deps=[],
    group="inputs",
    kinds=["file", "duckdb"],
    content=lambda session: (
        sources_of(session.store),
        session.settings.for_reading,
        session.settings.sources,
        code_version(),
    ),
    watches=last_run.state_of_raw,
    writes_watched_files=False,
)
def raw_logs(session: Session) -> Result:
    store = session.store
    kept = set(kept_in_words(store))
    read = read_changed_files(session, session.request.forget)
    for sentence in set(kept_in_words(store)) - kept:
        progress.say("kept", sentence)
    store.execute(f"""
        CREATE OR REPLACE VIEW raw_logs AS SELECT label AS file, line, problem, {column_list(LOGS.columns)}
        FROM staging.logs JOIN {staging.CURRENT} USING (source)
    """)
    sources = staging.current_sources(store).query("kind == 'logs'")
    lines, files = int(sources["data_lines"].sum()), sources["file"].nunique()
    figures = {"files": files, "files read in this run": len(read)}
    return Result(figures=figures, outcome=f"{counted(lines, 'line')} in {counted(files, 'file')}")


def read_changed_files(session: Session, forget: Collection[str] = ()) -> list[str]:
    """The names of the files read. If one cannot be, nothing changes. The stored rows of `forget` are deleted."""
    store, settings, raw = session.store, session.settings, session.project.raw
    buckets = [Bucket(source) for source in settings.sources if not source.query]
    queries = [source for source in settings.sources if source.query]
    files, known = [*list_files(raw), *(file for each in buckets for file in each.files)], staging.known_files(store)
    present = {file.name for file in files}
    if still_there := present.intersection(forget):
        raise InputError(
            f"{min(still_there)} is still in raw/, and would be loaded again. Move it out first. To drop only "
            "what is kept of its older versions, put @ after its name."
        )
    reading = digest_of_text(f"{settings.for_reading}{code_version()}")
    as_read = {name: (facts.signature, facts.read_with) for name, facts in known.items()}
    changed = [file for file in files if as_read.get(file.name) != (file.signature, reading)]
    dropped = staging.stored_names(forget, known)
    dropped |= {name for name in known.keys() - present if was_never_data(raw, name)}
    gone = {name: facts for name, facts in known.items() if name not in present and name not in dropped}
    withdrawn = [name for name, facts in gone.items() if facts.is_blocking or not facts.has_rows]
    just_gone = [name for name, facts in gone.items() if facts.signature != staging.ARCHIVED or name in withdrawn]
    if not (changed or just_gone or dropped or queries) and store.recall("read_with") == settings.for_reading:
        return []

    # A file that was only moved, renamed or gzipped takes over from its old name.
    moved_from = {facts.sha256: name for name, facts in gone.items() if name not in withdrawn}
    read, renewed, now = [], set(), max((facts.arrived for facts in known.values()), default=0) + 1
    with _restaging(session), TemporaryDirectory(dir=session.project.private) as downloads:
        staging.forget(store, dropped)
        for name in just_gone:
            if name in withdrawn:
                _withdraw(session, name)
            staging.touch(store, RawFile(name, staging.ARCHIVED))
        for file in changed:
            progress.working_on(f"reading {file.name}")
            folder = _folder_with(file, raw, buckets, Path(downloads))
            sha256, before = digest_of(folder / file.name), known.get(file.name)
            if before and (before.sha256, before.read_with) == (sha256, reading):
                staging.touch(store, file)
                continue
            export, arrived = export_of(raw, file.name), now
            if before and before.sha256 == sha256:
                staging.supersede(store, file.name, file.name)
                arrived = before.arrived
            elif before:
                if before.is_blocking:
                    _withdraw(session, file.name)
                staging.set_apart(store, file.name)
            if arrived == now and (old_name := moved_from.pop(sha256, None)):
                staging.supersede(store, old_name, file.name)
                arrived = now if before else known[old_name].arrived
            sources = read_sources(folder, file.name, settings, session.project.private)
            staging.add_file(store, file, staging.Version(sha256, reading, export, arrived), sources, settings)
            read.append(file.name)
            renewed |= {export} if arrived == now else set()
        for export in sorted(renewed & staging.exports_with_archives(store)):
            replace_older(store, export, now, settings.input)
        for source in queries:
            _fetch(session, source, digest_of_text(f"{reading}{source.query}{source.first_date}"), now)
    return read


def _folder_with(file: RawFile, raw: Path, buckets: list[Bucket], downloads: Path) -> Path:
    """A bucket's file is downloaded, in place of the one before."""
    for bucket in (each for each in buckets if file.name.startswith(f"{each.folder}/")):
        shutil.rmtree(downloads / bucket.folder, ignore_errors=True)
        bucket.download(file.name, downloads)
        return downloads
    return raw


def _fetch(session: Session, source: SourceSettings, reading: str, arrived: int) -> None:
    """The dates of a backfill, and the days since the last that it had. Today's sales are not all in yet."""
    store, settings, request, export = session.store, session.settings, session.request, f"({source.name})"
    first, yesterday = source.first_date or date.min, settings.operations.today - timedelta(1)
    last = last_fetched(store, export, reading)
    spans = [(max(first, last - timedelta(source.look_back_days)) if last else first, yesterday)]
    if last and (asked := request.backfill or request.partitions) and asked[0] < spans[0][0]:
        own = (
            max(last_run.Partitions.noted(session.project).holding(asked[0]), first),
            min(asked[1], spans[0][0] - timedelta(1)),
        )
        spans = [own] if request.backfill and own[1] == asked[1] else [own, *spans]
    for number, (start, end) in enumerate(each for each in spans if each[0] <= each[1]):
        progress.working_on(f"fetching {source.name}")
        name = f"{export} fetch {arrived}" + "b" * number
        # A day more, since BETWEEN would cut a last day of timestamps short at its first moment.
        # And one more on each side, where the shop's days may not be the database's.
        spare = timedelta(bool(settings.operations.own_zone))
        grids = query_grids(source, max(start, date.min + spare) - spare, end + timedelta(1) + spare)
        (found,) = sources_of_tables([grids], settings, session.project.private)
        if found.kind == "skipped":
            raise InputError(f"The source {source.name} cannot be used. {found.note}")
        version = staging.Version(digest_of_text(f"{name}{time.time()}"), reading, export, arrived)
        staging.add_file(store, RawFile(name, staging.ARCHIVED), version, [replace(found, label=name)], settings)
        changed = settle_fetch(store, export, name, start, end)
        progress.say(
            "fetched", f"{source.name}: {counted(found.data_lines, 'row')}; {counted(changed, 'date')} changed"
        )


def _withdraw(session: Session, name: str) -> None:
    staging.withdraw(session.store, name)
    progress.say("withdrawn", f"{name}, as it was when it blocked a run or had no rows")


@contextmanager
def _restaging(session: Session) -> Iterator[None]:
    """One transaction for a change to the staged files and all that follows from it."""
    store, settings = session.store, session.settings
    with store.transaction():
        note_last_date(store)
        staging.add_own_columns(store, settings)
        with staging.noting_changed_dates(store):
            yield
            fill_prices(store)
        require_agreement(staging.current_sources(store), settings, session.project.raw)
        staging.require_plausible_span(store)
        require_sense(store, settings.input)
        settle_overlaps(store, settings.input)
        if store.recall("read_with") != settings.for_reading:
            staging.queue_every_date(store)
            match_controls(store, settings.model.controls)
            store.remember("read_with", settings.for_reading)
        list_unusable_lines(store, "logs")
