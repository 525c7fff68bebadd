"""Trace each result to the files, settings and code that made it."""

import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pricing_pipeline.warehouse.staging import CURRENT, waiting_dates
from pricing_pipeline.warehouse.store import Store


@cache
def code_version() -> str:
    """The release, and a digest of the source, which also tells edited checkouts apart."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".html", ".css", ".js"):
            digest.update(path.read_bytes())
    return f"{version('pricing-pipeline')}+{digest.hexdigest()[:12]}"


def fingerprint(store: Store, settings: str) -> str:
    """Equal for two runs only if they would give the same results."""
    files = store.rows(f"SELECT label, sha256, read_with FROM {CURRENT} ORDER BY ALL")
    return hashlib.sha256(repr((files, waiting_dates(store), settings, code_version())).encode()).hexdigest()


def record_run(store: Store, run_id: str, settings: str) -> None:
    now = datetime.now(UTC).replace(tzinfo=None)
    with store.transaction():
        store.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", run_id, now, code_version(), settings)
        store.execute(f"INSERT INTO run_files SELECT DISTINCT ?, file, sha256 FROM {CURRENT} ORDER BY file", run_id)
        store.execute("INSERT INTO parameter_history BY NAME SELECT ? AS run_id, * FROM demand_parameters", run_id)
