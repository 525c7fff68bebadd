"""Bring the staged lines up to date with raw/, reading only the files that are new or changed."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from pricing_pipeline.contracts.sources import RawFile
from pricing_pipeline.errors import InputError, did_you_mean, some_of
from pricing_pipeline.ingest.files import digest_of, list_files
from pricing_pipeline.ingest.formats import FORMATS
from pricing_pipeline.ingest.sources import read_sources
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.warehouse import staging
from pricing_pipeline.warehouse.loading import list_unusable_lines, load_products, match_controls
from pricing_pipeline.warehouse.provenance import code_version


def read_changed_files(session: Session) -> list[str]:
    """The names of the files read. If one cannot be, nothing changes."""
    store, settings = session.store, session.settings
    files, known = list_files(session.project.raw), staging.known_files(store)
    reading = hashlib.sha256(f"{settings.for_reading}{code_version()}".encode()).hexdigest()
    changed = [
        file
        for file in files
        if file.name not in known
        or (known[file.name].signature, known[file.name].read_with) != (file.signature, reading)
    ]
    present = {file.name for file in files}
    gone = {name: facts for name, facts in known.items() if name not in present}
    withdrawn = [name for name, facts in gone.items() if facts.is_blocking or not facts.has_rows]
    if not changed and not withdrawn and store.recall("read_with") == settings.for_reading:
        return []

    # A file that was only moved or renamed takes over from its old name.
    moved_from = {facts.sha256: name for name, facts in gone.items() if name not in withdrawn}
    read = []
    with _restaging(session):
        for name in withdrawn:
            staging.withdraw(store, name)
        for file in changed:
            session.progress.started(f"reading {file.name}")
            sha256, before = digest_of(session.project.raw / file.name), known.get(file.name)
            if before and (before.sha256, before.read_with) == (sha256, reading):
                staging.touch(store, file)
                continue
            if sha256 in moved_from:
                staging.supersede(store, moved_from.pop(sha256), file.name)
            _stage(session, file, sha256, reading)
            read.append(file.name)
    return read


def forget_files(session: Session, names: Collection[str]) -> None:
    for name in names:
        if (session.project.raw / name).exists():
            raise InputError(f"{name} is still in raw/, and would be loaded again. Move it out first.")
    with _restaging(session):
        staging.forget(session.store, names)


def _stage(session: Session, file: RawFile, sha256: str, reading: str) -> None:
    sources = read_sources(session.project.raw, file.name, session.settings)
    staging.supersede(session.store, file.name, file.name)
    staging.add_file(session.store, file, sha256, reading, sources, session.settings.model.controls)


@contextmanager
def _restaging(session: Session) -> Iterator[None]:
    """One transaction for a change to the staged files and all that follows from it."""
    store, settings = session.store, session.settings
    with store.transaction():
        staging.add_controls(store, settings.model.controls)
        with staging.noting_changed_dates(store):
            yield
        _require_usable_files(session)
        if store.recall("read_with") != settings.for_reading:
            staging.queue_every_date(store)
            match_controls(store, settings.model.controls)
            store.remember("read_with", settings.for_reading)
        list_unusable_lines(store, "logs")
        load_products(store)


def _require_usable_files(session: Session) -> None:
    sources = staging.current_sources(session.store)
    if not (sources["kind"] == "logs").any():
        skipped = "".join(
            f"\n  {row.label}: {row.note}" for row in sources[sources["kind"] == "skipped"].head().itertuples()
        )
        raise InputError(
            f"{session.project.raw} holds no logs. Put a file there ({some_of(FORMATS, 10)}) with date, product_id, "
            f"price and units, or name its columns under [columns] in pricing.toml.{skipped}"
        )
    found = set(sources["columns"].explode())
    unused = [name for note in sources.loc[sources["kind"] != "skipped", "note"] for name in note.split(", ")]
    for ours, theirs in session.settings.columns.items():
        if ours not in found:
            raise InputError(
                f'pricing.toml: [columns] {ours} = "{theirs}", but no file has that column. Correct or remove the line.'
                + did_you_mean(theirs, unused)
            )
    staging.require_plausible_span(session.store)
