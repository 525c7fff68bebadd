"""Rows from a database, and files from a bucket. No message repeats an address or a password."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow

from pricing_pipeline.core.contracts.sources import RawFile
from pricing_pipeline.core.errors import InputError, PricingError
from pricing_pipeline.loading.files import DELTA_LOG, is_hidden, require_few, working_names
from pricing_pipeline.loading.grid import Cells, Grid, require_width
from pricing_pipeline.settings.model import SourceSettings

_CELLS_AT_ONCE = 500_000
_SECRET_NAME = re.compile("SECRET|PASSWORD|TOKEN|_KEY")


def query_grids(source: SourceSettings, start: date, end: date) -> Iterator[Grid]:
    """At least one. Nothing is ever committed."""
    import sqlalchemy as sql

    with _reaching(source) as url:
        query = sql.text(str(source.query))
        dates = {name: day for name, day in {"start": start, "end": end}.items() if name in query.compile().params}
        query = query.bindparams(*(sql.bindparam(name, day, sql.Date) for name, day in dates.items()))
        with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
            result = connection.execution_options(stream_results=True).execute(query)
            header, line = list(result.keys()), 1
            require_width(source.name, len(header))
            while (rows := result.fetchmany(_CELLS_AT_ONCE // len(header))) or line == 1:
                columns = [_cells(each) for each in zip(*rows, strict=True)] or [[] for _ in header]
                yield Grid(source.name, header, columns, np.arange(line, line + len(rows)))
                line += len(rows) or 1


def _cells(values: Sequence[object]) -> Cells:
    """SQLite lets a column mix types, and Arrow is slow to take in decimals."""
    kinds = set(map(type, values)) - {type(None)}
    return pyarrow.array(values) if kinds in ({int}, {float}, {str}, {bool}, {date}) else list(values)


class Bucket:
    """Its files go by the source's name in brackets, as if that were a folder of raw/."""

    def __init__(self, source: SourceSettings) -> None:
        import fsspec

        self._source, self.folder = source, f"({source.name})"
        with _reaching(source) as url:
            self._system, root = fsspec.url_to_fs(url, skip_instance_cache=True, use_listings_cache=False)
            found = self._system.glob(root, detail=True) if "*" in root else self._system.find(root, detail=True)
        require_few(len(found))
        base = root[: root.index("*")].rpartition("/")[0] if "*" in root else root.rstrip("/")
        self._paths = {path.removeprefix(base).lstrip("/") or PurePosixPath(path).name: path for path in found}
        parts = {part for name in self._paths for part in name.split("/")}
        if DELTA_LOG in parts:
            raise InputError(f"The source {source.name} is a Delta table, which is read only from raw/. Sync it there.")
        passed_over = {"", *working_names(parts), *filter(is_hidden, parts)}
        self.files = [
            RawFile(f"{self.folder}/{name}", _signature(found[path]))
            for name, path in sorted(self._paths.items())
            if found[path]["type"] == "file" and not passed_over.intersection(re.split(r"[/\\]", name))
        ]

    def download(self, name: str, into: Path) -> None:
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        with _reaching(self._source):
            self._system.get_file(self._paths[name.removeprefix(f"{self.folder}/")], str(into / name))


def _signature(details: dict[str, Any]) -> str:
    return repr([details.get(key) for key in ("size", "ETag", "etag", "mtime", "LastModified", "last_modified")])


@contextmanager
def _reaching(source: SourceSettings) -> Iterator[str]:
    """Gives its URL. Each driver has errors of its own, and some quote what they were given."""
    url = source.url.get_secret_value() if source.url else os.environ.get(str(source.url_env))
    if not url:
        raise InputError(f"The source {source.name} needs its URL in the environment variable {source.url_env}.")
    try:
        yield url
    except PricingError:
        raise
    except ImportError as error:
        raise InputError(
            f"The source {source.name} needs a driver ({error}). For PostgreSQL, install pricing-pipeline[postgres]; "
            "for S3, pricing-pipeline[s3]."
        ) from None
    except Exception as error:
        cause = _without_secrets(str(getattr(error, "orig", None) or error), url).strip().partition("\n")[0]
        raise PricingError(
            f"The source {source.name} could not be read: {type(error).__name__}: {cause}\nNo stored row has changed."
        ) from None


def _without_secrets(message: str, url: str) -> str:
    login, _, place = url.partition("://")[2].rpartition("@")
    password = login.partition(":")[2]
    secrets = {url, login, password, *password.split("@"), *re.findall(r"=([^&;]+)", unquote(place))}
    secrets |= {unquote(each) for each in secrets} | {
        value for name, value in os.environ.items() if _SECRET_NAME.search(name)
    }
    for secret in sorted((each for each in secrets if len(each) > 2), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message
