"""Folders that Spark, Delta Lake and the like write: which files in them are data, and which belong together."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from pricing_pipeline.core.errors import InputError

DELTA_LOG = "_delta_log"
_WORKING_NAME = re.compile(
    r"_(temporary|delta_log|spark_metadata|change_data|SUCCESS|(common_)?metadata|(started|committed)_\w+)"
)
_PART = re.compile(r"part-\d{4}.*|(part[-.]|data_)\d+\.parquet|\d{6}_\d+(\..*)?|.*\D\d{12}\.parquet")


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
