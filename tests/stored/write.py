"""Stores a small project as an earlier release leaves it: `python tests/stored/write.py COMMIT`, from the checkout."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from helpers import plain_shop, products_of, write_project

ROWS = plain_shop(products=6, list_weeks=1, drawn_weeks=4)
LOGS = ROWS[["date", "product_id", "price", "units", "assignment_prob"]].assign(rain=ROWS.date.dt.day % 3 // 2)


def write(commit, scratch):
    code, folder = scratch / "code", scratch / "shop"
    source = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
    tarfile.open(fileobj=io.BytesIO(source)).extractall(code, filter="data")  # noqa: SIM115

    def pricing(*arguments):
        command = [sys.executable, "-m", "pricing_pipeline", *arguments]
        subprocess.run(command, cwd=code, env=os.environ | {"PYTHONPATH": str(code)}, check=True)

    # An archived file, one whose name was then used again, a rejected line, a control and a decision.
    files = {"first.csv": LOGS[:60], "export.csv": LOGS[60:120], "products.csv": products_of(ROWS)}
    pricing("run", write_project(folder, files, '[model]\ncontrols = ["rain"]'))
    for name in ("first.csv", "export.csv"):
        (folder / "raw" / name).unlink()
    pricing("run", folder)
    write_project(folder, {"export.csv": LOGS[120:].to_csv(index=False) + "soon,P01,1,1,,0\n"})
    pricing("assign", folder, "--date", "2026-02-09")

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz"), "w:xz", preset=9) as archive:
        for name in ("pricing.toml", "raw", "assignments", "warehouse.duckdb", ".pricing/store.duckdb"):
            archive.add(folder / name, name, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(sys.argv[1], Path(scratch))
