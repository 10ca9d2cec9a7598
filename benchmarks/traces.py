"""What recording and stepping cost, in CPU time: `python benchmarks/traces.py`."""

import tempfile
import time
from pathlib import Path

import numpy as np

import gpusim as gs
from gpusim.cli.stepper import views
from gpusim.cli.stepper.session import Session
from gpusim.cli.subjects import Subject
from primitives import catalog


@gs.kernel
def running_sum(out, trips):
    tile, total = gs.shared(32, np.int32), np.int32(0)
    for trip in range(trips):
        total += trip
        tile[gs.lane_id()] = total
    out[gs.lane_id()] = tile[gs.lane_id()]


def timed(what, action, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = action()
        times.append(time.process_time() - start)
    print(f"{what:<50}{min(times) * 1e3:8.1f} ms")
    return result


def step_and_draw(session, command):
    session.execute(command)
    cursor = session.cursor
    return views.variables(cursor, 0, 70), views.last_accesses(cursor), views.banks(cursor, 130, 8)


def main():
    case = catalog.find("transpose").case(rows=4096, columns=4096)
    for record in (None, [8000]):
        timed(f"16,384 blocks, record={record}", lambda r=record: case.run(record=r), 5)
    out = np.zeros(32, np.int32)
    trace = timed("recording", lambda: running_sum[1, 32](out, 200_000, record=True), 2).trace
    print(trace)
    session = timed("opening the stepper", lambda: Session(Subject(trace)))
    for command, repeats in (("c", 1), ("rn", 20), ("n", 20), ("rsi", 20), ("lane 5", 1)):
        timed(command, lambda c=command: step_and_draw(session, c), repeats)
    session.execute("b if trip < 0")
    timed("a condition that never holds", lambda: session.execute("rc"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.trace")
        timed("saving", lambda: trace.save(path))
        print(f"{path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
