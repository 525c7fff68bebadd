"""List and open the files in raw/. Of a folder that Spark or Delta Lake wrote, only some are data."""

import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, cast
from urllib.parse import unquote

from pricing_pipeline.core.contracts.sources import RawFile
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.project import signature_of

MAX_FILES = 50_000
MAX_FILE_BYTES = 128 * 2**30
DELTA_LOG = "_delta_log"
_WORKING_NAME = re.compile(
    r"_(temporary|delta_log|spark_metadata|change_data|SUCCESS|(common_)?metadata|(started|committed)_\w+)"
)
_PART = re.compile(r"part-\d{4}.*|(part[-.]|data_)\d+\.parquet|\d{6}_\d+(\..*)?|.*\D\d{12}\.parquet")


def list_files(raw: Path) -> list[RawFile]:
    files = []
    for found in paths_to_watch(raw):
        for path in sorted(live_files(found.parent)) if found.name == DELTA_LOG else [found]:
            if re.search(r"[\ud800-\udfff]", str(path)):
                raise InputError(f"The name of {str(path)!a} is not UTF-8 text. Rename the file.")
            files.append(RawFile(path.relative_to(raw).as_posix(), signature_of(path)))
    require_few(len(files))
    return files


def paths_to_watch(raw: Path) -> list[Path]:
    """The inputs, with a Delta table's log in place of its parts. It opens no file.

    Hidden files, the lock files that spreadsheets keep and the working files of jobs are not inputs.
    """
    found: list[Path] = []
    seen: set[Path] = set()
    for folder, subfolders, names in os.walk(raw, followlinks=True, onerror=_unless_missing):
        seen.add(Path(folder).resolve())
        hidden = {*filter(is_hidden, subfolders + names), *working_names(subfolders + names)}
        paths = [Path(folder, name) for name in sorted({*names} - hidden)]
        if DELTA_LOG in subfolders:
            paths = [*(path for path in paths if path.suffix != ".parquet"), Path(folder, DELTA_LOG)]
            hidden.update(subfolders)
        subfolders[:] = sorted(name for name in {*subfolders} - hidden if Path(folder, name).resolve() not in seen)
        found += paths
        require_few(len(found))
    return found


def digest_of(path: Path) -> str:
    """Of what it holds, so that gzipping a file does not make it another."""
    _require_size(path.name, path.stat().st_size)
    digest = hashlib.sha256()
    with open_bytes(path, path.name) as file:
        while block := file.read(2**20):
            digest.update(block)
            _require_size(path.name, file.tell())
    return digest.hexdigest()


def format_of(name: str) -> str:
    """The suffix that says how to read the file, under any .gz."""
    return Path(name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path, name: str) -> Iterator[BinaryIO]:
    """Unpacked, if it is gzipped."""
    try:
        with gzip.open(path) if name.lower().endswith(".gz") else path.open("rb") as file:
            yield cast(BinaryIO, file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a whole gzip file ({error}). Export or copy it again.") from None


def require_few(files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"raw/ holds more than {MAX_FILES:,} files. Archive those that are loaded.")


def _require_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_FILE_BYTES / 2**30:g} GiB a file. Split it, say by month.")


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def working_names(names: Collection[str]) -> set[str]:
    """Of a folder's entries. In one that a job wrote, every name with a leading underscore is the job's own."""
    is_written_by_a_job = any(_WORKING_NAME.fullmatch(name) or _PART.fullmatch(name) for name in names)
    return {name for name in names if name.startswith("_") and is_written_by_a_job}


def export_of(raw: Path, name: str) -> str:
    """What the file is a version or a part of."""
    path = PurePosixPath(name)
    if table := _delta_table_of(raw, path):
        return f"{table}/{DELTA_LOG}"
    return f"{path.parent}/part" if _PART.fullmatch(path.name) else name


def was_never_data(raw: Path, name: str) -> bool:
    """For a stored file that is no longer listed: whether it is a job's own or superseded, and so not archived."""
    path = PurePosixPath(name)
    is_passed_over = any(part.startswith("_") for part in path.parts) and (raw / name).is_file()
    return is_passed_over or any(map(_WORKING_NAME.fullmatch, path.parts)) or bool(_delta_table_of(raw, path))


def live_files(table: Path) -> set[Path]:
    """Those of a Delta table's latest version, from its last checkpoint and the commits since."""
    live: dict[str, dict[str, Any]] = {}
    try:
        for action in _actions(table / DELTA_LOG):
            if removed := action.get("remove"):
                live.pop(removed["path"], None)
            if added := action.get("add"):
                live[added["path"]] = added
            if action.get("sidecar"):
                raise ValueError("it has checkpoints of version 2")
        if any(added.get("deletionVector") for added in live.values()):
            raise ValueError("it marks deleted rows in deletion vectors")
        files = {table / unquote(path) for path in live}
        for missing in (file for file in files if not file.is_file() or ".." in file.relative_to(table).parts):
            raise ValueError(f"it names {missing.name}, which is not in its folder")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The Delta table {table.name} cannot be read ({error}). Export it as Parquet.") from None
    return files


def _actions(log: Path) -> Iterator[dict[str, Any]]:
    commits = {int(path.stem): path for path in log.glob("*.json") if path.stem.isdigit()}
    checkpoints = sorted(log.glob("*.checkpoint*.parquet"))
    start = int(checkpoints[-1].name[:20]) + 1 if checkpoints and 0 not in commits else 0
    for path in checkpoints:
        if int(path.name[:20]) == start - 1:
            from pyarrow import parquet  # listing the files must not usually wait for it

            table = parquet.read_table(path)
            yield from table.select([name for name in ("add", "sidecar") if name in table.column_names]).to_pylist()
    for version in range(start, max(commits, default=-1) + 1):
        if version not in commits:
            raise ValueError(f"its log lacks version {version}")
        actions = [json.loads(line) for line in commits[version].read_bytes().splitlines() if line.strip()]
        yield from sorted(actions, key=lambda action: "add" in action)


def _delta_table_of(raw: Path, path: PurePosixPath) -> PurePosixPath | None:
    folders = path.parents if path.suffix == ".parquet" else ()
    return next((folder for folder in folders if (raw / folder / DELTA_LOG).is_dir()), None)
