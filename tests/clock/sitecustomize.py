"""With this folder on PYTHONPATH, a process's clock stands at the timestamp in the file that CLOCK_FILE names."""

import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import time_machine
from grpc._cython import cygrpc


def told():
    return float(Path(os.environ["CLOCK_FILE"]).read_text())


def follow(clock):
    while True:
        time.sleep(0.05)
        clock.move_to(told())


threading.Thread(target=follow, args=[time_machine.travel(told(), tick=False).start()], daemon=True).start()
# As it starts, a gRPC server waits in C, by the true clock, until the time that Python gives it.
cygrpc.time = SimpleNamespace(**vars(time) | {"time": time_machine.escape_hatch.time.time})
