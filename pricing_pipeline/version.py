"""Which code is running."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def code_version() -> str:
    """The release, and a digest of the source, which also tells edited checkouts apart."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".html", ".css", ".js", ".toml"):
            digest.update(path.read_bytes())
    return f"{version('pricing-pipeline')}+{digest.hexdigest()[:12]}"
