"""Bring the staged lines up to date with raw/, reading only the files that are new or changed."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date

from pricing_pipeline.core.contracts.sources import RawFile, Source
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.ingest.agreement import require_agreement
from pricing_pipeline.ingest.files import digest_of, list_files
from pricing_pipeline.ingest.sources import read_sources
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.version import code_version
from pricing_pipeline.warehouse import staging
from pricing_pipeline.warehouse.decisions import load_decisions
from pricing_pipeline.warehouse.loading import list_unusable_lines, load_products, match_controls


def read_changed_files(session: Session, forget: Collection[str] = ()) -> list[str]:
    """The names of the files read. If one cannot be, nothing changes. The stored rows of `forget` are deleted."""
    store, settings = session.store, session.settings
    load_decisions(session.project, store)
    files, known = list_files(session.project.raw), staging.known_files(store)
    present = {file.name for file in files}
    if still_there := present.intersection(forget):
        raise InputError(f"{min(still_there)} is still in raw/, and would be loaded again. Move it out first.")
    reading = hashlib.sha256(f"{settings.for_reading}{code_version()}".encode()).hexdigest()
    as_read = {name: (facts.signature, facts.read_with) for name, facts in known.items()}
    changed = [file for file in files if as_read.get(file.name) != (file.signature, reading)]
    gone = {name: facts for name, facts in known.items() if name not in present and name not in forget}
    withdrawn = [name for name, facts in gone.items() if facts.is_blocking or not facts.has_rows]
    just_gone = [name for name, facts in gone.items() if facts.signature != staging.ARCHIVED or name in withdrawn]
    if not (changed or just_gone or forget) and store.recall("read_with") == settings.for_reading:
        return []

    # A file that was only moved, renamed or gzipped takes over from its old name.
    moved_from = {facts.sha256: name for name, facts in gone.items() if name not in withdrawn}
    read = []
    with _restaging(session):
        staging.forget(store, forget)
        for name in just_gone:
            if name in withdrawn:
                staging.withdraw(store, name)
                session.progress.finished("withdrawn", f"{name}, which had blocked a run or had no rows")
            staging.touch(store, RawFile(name, staging.ARCHIVED))
        for file in changed:
            session.progress.started(f"reading {file.name}")
            sha256, before = digest_of(session.project.raw / file.name), known.get(file.name)
            if before and (before.sha256, before.read_with) == (sha256, reading):
                staging.touch(store, file)
                continue
            if sha256 in moved_from:
                staging.supersede(store, moved_from.pop(sha256), file.name)
            sources = read_sources(session.project.raw, file.name, settings, session.project.private)
            if before and before.signature == staging.ARCHIVED and before.sha256 != sha256:
                staging.set_apart(store, file.name, *_span_of(sources))
            staging.supersede(store, file.name, file.name)
            staging.add_file(store, file, sha256, reading, sources, settings)
            read.append(file.name)
    return read


def _span_of(sources: list[Source]) -> tuple[date | None, date | None]:
    blocks = (values["date"].dropna() for source in sources if source.kind == "logs" for _, values in source.rows())
    ends = [end.date() for dates in blocks if len(dates) for end in (dates.min(), dates.max())]
    return min(ends, default=None), max(ends, default=None)


@contextmanager
def _restaging(session: Session) -> Iterator[None]:
    """One transaction for a change to the staged files and all that follows from it."""
    store, settings = session.store, session.settings
    with store.transaction():
        staging.add_own_columns(store, settings)
        with staging.noting_changed_dates(store):
            yield
        require_agreement(staging.current_sources(store), settings, session.project.raw)
        staging.require_plausible_span(store)
        if store.recall("read_with") != settings.for_reading:
            staging.queue_every_date(store)
            match_controls(store, settings.model.controls)
            store.remember("read_with", settings.for_reading)
        list_unusable_lines(store, "logs")
        load_products(store)
