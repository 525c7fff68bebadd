"""List and open the files in raw/."""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from pricing_pipeline.core.contracts.sources import RawFile
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.datasets import DELTA_LOG, live_files, working_names
from pricing_pipeline.project import signature_of

MAX_FILES = 50_000
MAX_FILE_BYTES = 128 * 2**30


def list_files(raw: Path) -> list[RawFile]:
    files = []
    for found in paths_to_watch(raw):
        for path in sorted(live_files(found.parent)) if found.name == DELTA_LOG else [found]:
            if re.search(r"[\ud800-\udfff]", str(path)):
                raise InputError(f"The name of {str(path)!a} is not UTF-8 text. Rename the file.")
            files.append(RawFile(path.relative_to(raw).as_posix(), signature_of(path)))
    _require_few(len(files))
    return files


def paths_to_watch(raw: Path) -> list[Path]:
    """The inputs, with a Delta table's log in place of its parts. It opens no file.

    Hidden files, the lock files that spreadsheets keep and the working files of jobs are not inputs.
    """
    found: list[Path] = []
    seen: set[Path] = set()
    for folder, subfolders, names in os.walk(raw, followlinks=True, onerror=_unless_missing):
        seen.add(Path(folder).resolve())
        hidden = {*filter(_is_hidden, subfolders + names), *working_names(subfolders + names)}
        paths = [Path(folder, name) for name in sorted({*names} - hidden)]
        if DELTA_LOG in subfolders:
            paths = [*(path for path in paths if path.suffix != ".parquet"), Path(folder, DELTA_LOG)]
            hidden.update(subfolders)
        subfolders[:] = sorted(name for name in {*subfolders} - hidden if Path(folder, name).resolve() not in seen)
        found += paths
        _require_few(len(found))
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


def _require_few(files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"raw/ holds more than {MAX_FILES:,} files. Archive those that are loaded.")


def _require_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_FILE_BYTES / 2**30:g} GiB a file. Split it, say by month.")


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
