"""Time and peak memory of each feature, through each interface, and beside its peers. Prints Markdown tables."""

import argparse
import platform
import re
import secrets
import shutil
import tempfile
from pathlib import Path

from benchmarks.speed import catalogues, comparisons, interfaces, releases
from benchmarks.speed.bench import Bench
from benchmarks.speed.measure import ROOT

PARTS = {
    "peers": comparisons.peers,
    "release": releases.against_the_last_release,
    "runs": catalogues.runs,
    "categories": catalogues.categories,
    "interfaces": interfaces.interfaces,
    "steps": interfaces.steps,
    "loading": catalogues.loading,
    "segments": catalogues.segments,
}


def hardware():
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = int(re.search(r"MemTotal:\s+(\d+)", Path("/proc/meminfo").read_text())[1]) / 2**20
    return f"{len(names)} cores of {names[0]}, {gib:.0f} GiB, Python {platform.python_version()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the inputs; new each time")
    parser.add_argument("--work", type=Path, default=ROOT / "data/benchmark", help="for environments and inputs")
    parser.add_argument("--old-python", default=shutil.which("python3.10"), help="Python 3.10, for obp")
    parser.add_argument("--orange-juice", type=Path, default=ROOT.parent / "shared/data/orange_juice.csv")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    print(f"{hardware()}, seed {options.seed}")
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        bench = Bench(
            options.work.resolve(), Path(scratch).resolve(), options.seed, options.old_python, options.orange_juice
        )
        for part in options.only:
            rows = PARTS[part](bench)
            header = next(rows)
            print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
            for row in rows:
                print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
