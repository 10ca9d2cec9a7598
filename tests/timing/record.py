"""Recording launches on an H100: `python -m tests.timing.record FOLDER SET...`.

The sets are `development`, `catalog` and `unseen`. It needs ptxas and Nsight Compute.
"""

import json
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import gpusim as gs
from gpusim.cuda import backend, profiler
from gpusim.cuda.launches import Binary, CardLaunch
from gpusim.tools.calibrate.measure import REPEATS, compiled, measure
from tests.timing import development, recorded, unseen

SETS = {
    "development": development.launches,
    "catalog": development.catalog_launches,
    "unseen": unseen.launches,
}
ABOUT = (
    "A kernel is in the .ptx of this name (nvcc -arch=sm_90 -ptx), assembled by ptxas. A catalog "
    "entry, or a kernel marked `language`, went through the CUDA back end. "
    f"tests/timing/recorded.py makes the arguments. Each figure is the median of {REPEATS} "
    "readings (ncu --cache-control all --clock-control none): cycles is gpc__cycles_elapsed.max, "
    "instructions smsp__inst_executed.sum."
)


@cache
def _assembled(name):
    """As nvcc does it. The linker that the back end uses makes other code."""
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "cubin")
        source = recorded.TRACES / f"{name}.ptx"
        subprocess.run(["ptxas", "-arch=sm_90", source, "-o", cubin], check=True)
        return cubin.read_bytes()


def card_launch(name, case, card):
    if "entry" in case or "language" in case:
        return compiled(*recorded.launch_of(name, case), gs.load_machine("h100"), card)
    pieces, parameters, addresses, end = [], [], set(), 0
    for value in map(recorded.argument, case["args"]):
        if value.ndim:
            addresses.add(len(parameters))
            parameters.append(end)
            pieces += [value.view(np.uint8), np.zeros(-value.nbytes % 256, np.uint8)]
            end += value.nbytes + len(pieces[-1])
        else:
            parameters.append(int.from_bytes(value.tobytes(), "little"))
    grid, block = ((*case[key], 1, 1)[:3] for key in ("grid", "block"))
    binary = Binary(case["kernel"], _assembled(name))
    memory = np.concatenate(pieces)
    return CardLaunch("", binary, grid, block, 0, tuple(parameters), frozenset(addresses), memory)


def write(file, cases, **heading):
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    file.write_text(f'{json.dumps(heading, indent=0)[:-2]},\n"cases": [\n{lines}\n]}}\n')


def main(folder, *names):
    card = backend.open_card()
    source = f"Measured on an {card.name}: {card.versions}, Nsight Compute {profiler.version()}"
    for name in names:
        cases = SETS[name]()
        readings = measure([partial(card_launch, name, case) for case in cases], card)
        measured = [case | reading for case, reading in zip(cases, readings, strict=True)]
        write(Path(folder, f"{name}.json"), measured, source=source, about=ABOUT)


if __name__ == "__main__":
    main(*sys.argv[1:])
