"""Time one call in a process of its own: `python -m benchmarks.speed.child MODULE FUNCTION [ARGUMENT ...]`.

The function loads its input and returns the call to time. Peers' environments run this too, so it needs only the
standard library.
"""

import gc
import importlib
import json
import re
import statistics
import sys
import time
from pathlib import Path

WARM_ENOUGH_SECONDS = 20  # a call this long is not repeated
MOST_REPEATS, SECONDS_OF_REPEATS = 25, 3


def memory(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def timed(call):
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


def main(module, function, *arguments):
    call = getattr(importlib.import_module(module), function)(*arguments)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = memory("VmRSS")
    first, answer = timed(call)
    peak, repeats = memory("VmHWM"), []
    while first < WARM_ENOUGH_SECONDS and len(repeats) < MOST_REPEATS and sum(repeats) < SECONDS_OF_REPEATS:
        repeats.append(timed(call)[0])
    figures = {"seconds": statistics.median(repeats or [first]), "peak_mib": peak, "added_mib": peak - before}
    print(json.dumps(figures | {"answer": answer if isinstance(answer, float) else None}))


if __name__ == "__main__":
    main(*sys.argv[1:])
