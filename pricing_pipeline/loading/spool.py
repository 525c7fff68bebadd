"""Blocks kept for a second pass: in memory while they are small, and then on disk."""

import pickle
import weakref
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

_BYTES_IN_MEMORY = 32 * 2**20

T = TypeVar("T")


class Spool(Generic[T]):
    """Append everything first. The file has no name, so nothing else can write what is unpickled."""

    def __init__(self, scratch: Path | None) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(scratch) if scratch else None)  # noqa: SIM115
        self._count = 0
        weakref.finalize(self, self._file.close)

    def append(self, item: T) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)
