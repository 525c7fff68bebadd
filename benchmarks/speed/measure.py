"""Run a call or a command in a new process, and take its time and peak memory."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
QUIET = {"DAGSTER_DISABLE_TELEMETRY": "1", "MPLBACKEND": "agg"}

# A child's peak counts its parent's memory at the fork, so a small process starts each command.
_STARTER = """
import json, resource, subprocess, sys, time
cap, *command = sys.argv[1:]
if int(cap):
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
start = time.perf_counter()
subprocess.run(command, check=True)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(json.dumps({"seconds": seconds, "peak_mib": peak}))
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mib: float  # of the whole process
    added_mib: float | None = None  # by a call, beyond its imports and its input
    answer: float | None = None  # to check that two tools did the same work

    def __str__(self):
        time = f"{self.seconds * 1000:.3g} ms" if self.seconds < 0.9995 else f"{self.seconds:.1f} s"
        added = "" if self.added_mib is None else f" ({self.added_mib:+z,.0f})"
        return f"{time}, {self.peak_mib:,.0f} MiB{added}"


def call(function, *arguments, python=sys.executable):
    """`function` is `module.name`, within this package."""
    module, name = function.split(".")
    return _run([python, "-m", f"{__package__}.child", f"{__package__}.{module}", name, *arguments], ROOT, {})


def command(*words, cap_bytes=0, **environment):
    """Run away from the checkout, which Dagster would import in place of the installed package."""
    return _run([sys.executable, "-c", _STARTER, cap_bytes, *words], Path(words[0]).parent, environment)


def _run(words, folder, environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DAGSTER_", "PRICING_"))}
    done = subprocess.run(list(map(str, words)), cwd=folder, env=inherited | QUIET | environment, capture_output=True)
    if done.returncode:
        raise SystemExit(f"{words[-4:]} failed:\n{done.stdout.decode()[-2000:]}{done.stderr.decode()[-3000:]}")
    return Measured(**json.loads(done.stdout.splitlines()[-1]))
