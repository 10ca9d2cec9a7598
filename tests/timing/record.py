"""Recording the launches that a set lists: `python -m tests.timing.record STEP FOLDER SET...`.

The step `measure` needs an H100, ptxas and Nsight Compute. `predict` notes what the model says of
new launches, before the card has run them. Both write the set's file into the folder.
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
from tests.timing import recorded

ABOUT = (
    "A kernel is in the .ptx of its family or of this name (nvcc -arch=sm_90 -ptx), assembled by "
    "ptxas. A catalog entry, or a kernel marked `language`, went through the CUDA back end. "
    f"tests/timing/recorded.py makes the arguments. Each figure is the median of {REPEATS} "
    "readings (ncu --cache-control all --clock-control none): cycles is gpc__cycles_elapsed.max, "
    "instructions smsp__inst_executed.sum. Any `predicted` is what the model said beforehand."
)


@cache
def _assembled(source):
    """As nvcc does it. The linker that the back end uses makes other code."""
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "cubin")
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
    binary = Binary(case["kernel"], _assembled(recorded.ptx_of(name, case)))
    memory = np.concatenate(pieces)
    return CardLaunch("", binary, grid, block, 0, tuple(parameters), frozenset(addresses), memory)


def write(file, cases, **heading):
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    file.write_text(f'{json.dumps(heading, indent=0)[:-2]},\n"cases": [\n{lines}\n]}}\n')


def measure_set(folder, name):
    card, cases = backend.open_card(), recorded.cases(name)
    versions = ", ".join(f"{part} {version}" for part, version in card.versions.items())
    source = f"Measured on an {card.name}: {versions}, Nsight Compute {profiler.version()}"
    readings = measure([partial(card_launch, name, case) for case in cases], card)
    measured = [case | reading for case, reading in zip(cases, readings, strict=True)]
    write(Path(folder, f"{name}.json"), measured, source=source, about=ABOUT)


def predict_set(folder, name):
    cases = [case | {"predicted": recorded.run(name, case).cycles} for case in recorded.cases(name)]
    write(Path(folder, f"{name}.json"), cases, source="Not measured yet", about=ABOUT)


if __name__ == "__main__":
    step, folder, *names = sys.argv[1:]
    for name in names:
        {"measure": measure_set, "predict": predict_set}[step](folder, name)
