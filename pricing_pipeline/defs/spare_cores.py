"""Model a run's small segments on the machine's other cores, while the run itself takes them in turn.

The run finds their folders filled. Whatever a spare process fails at, the run does again, and reports.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from pricing_pipeline.graph.segment import ROWS_FOR_A_THREAD, model_segment
from pricing_pipeline.graph.segment_folder import ROWS, Segment
from pricing_pipeline.project import Project
from pricing_pipeline.steps import STEPS

_SEGMENTS_FOR_A_PROCESS = 2  # it takes about as long to start as to model one
_MOST_PROCESSES = 3
_START = f"import sys; from {__name__} import model_in_turn; model_in_turn(*sys.argv[1:])"


@contextmanager
def modelling_ahead(project: Project, segments: Sequence[Segment], names: Sequence[str]) -> Iterator[None]:
    """Large segments use threads instead, so that one at a time is in memory."""
    small = sum(each.rows <= ROWS_FOR_A_THREAD for each in segments)
    count = min((os.cpu_count() or 1) - 1, small // _SEGMENTS_FOR_A_PROCESS - 1, _MOST_PROCESSES)
    command = [sys.executable, "-P", "-c", _START, str(os.getpid()), str(project.folder), ",".join(names), str(count)]
    processes = [
        subprocess.Popen([*command, str(turn)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for turn in range(count)
    ]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def model_in_turn(run: str, folder: str, names: str, count: str, turn: str) -> None:
    """From the last in the run's order, for as long as the run's process lives."""
    project = Project(Path(folder))
    keys = sorted((path.parent.name for path in project.segment_files.glob(f"*/{ROWS}")), reverse=True)
    for segment in (Segment.read(project, key) for key in keys[int(turn) :: int(count)]):
        if segment.rows <= ROWS_FOR_A_THREAD and psutil.pid_exists(int(run)):
            model_segment(project, segment, STEPS, names.split(","))
