"""The environments that the benchmark installs: ours as a user would have it, and the peers'."""

import subprocess
import sys

from benchmarks.speed.measure import ROOT


def installed(work):
    """The folder of `pricing` and `dagster`, installed afresh from the checkout."""
    python = _environment(work / "installed", sys.executable, "-c", ROOT / "constraints.txt", ROOT)
    _pip(python, "--force-reinstall", "--no-deps", ROOT)
    _pip(python, "-c", ROOT / "constraints.txt", ROOT)  # any new dependency
    return python.parent


def last_release(work):
    return _environment(
        work / "released", sys.executable, "-c", ROOT / "constraints.txt", f"git+{ROOT.as_uri()}@dee1dd7"
    ).parent


def regression_peers(work):
    return _environment(work / "peers", sys.executable, "glum==3.4.1", "pyfixest==0.60.0", "pyarrow")


def open_bandit_pipeline(work, python):
    return _environment(work / "obp", python, "obp==0.5.7", "matplotlib<3.9")


def _environment(folder, base, *requirements):
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        print(f"Installing {folder} ...", file=sys.stderr)
        subprocess.run([base, "-m", "venv", folder], check=True)
        _pip(python, *requirements)
        (folder / "ready").touch()
    return python


def _pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "install", "-qq", "--disable-pip-version-check", *arguments], check=True)
