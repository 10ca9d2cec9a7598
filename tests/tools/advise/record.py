"""Remake traces/h100/advice.json: the advice for some catalog entries, followed on a real GPU.

python -m tests.tools.advise.record advise FILE     # needs no GPU
python -m tests.tools.advise.record measure FILE    # needs the cuda extra and Nsight Compute
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import gpusim as gs
from gpusim.cuda import backend, profiler
from gpusim.cuda.image import Image
from gpusim.launch.kernel import MAX_STEPS
from primitives import catalog
from tests.tools.advise.pasting import edited_case

LAUNCHES = [
    ("transpose", {}),
    ("transpose", {"dtype": "float16"}),
    ("transpose", {"dtype": "float64"}),
    ("cute_swizzle", {"rows": 1024, "columns": 1024, "bits": 1}),
    ("cute_ldmatrix", {"rows": 1024, "columns": 1024, "swizzle": False}),
    ("cute_pipeline", {"swizzle": False}),
]
REPEATS = 5
METRICS = {name: profiler.METRICS[name] for name in ("cycles", "bank_conflicts")}
ABOUT = (
    "Catalog entries as they are, and with the lines that gs.advise printed pasted into their "
    f"source. Each ran {REPEATS} times under ncu --cache-control all --clock-control none. "
    "`cycles` is gpc__cycles_elapsed.max, and `bank_conflicts` the sum of "
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld and _st. `matches` says that the card's "
    "output was the NumPy reference."
)


def advise():
    cases = []
    for entry, settings in LAUNCHES:
        case = catalog.find(entry).case("h100", **settings)
        advice = gs.advise(case.kernel, case.grid, case.block, *case.args)
        edits = [{"old": edit.old, "new": edit.new} for edit in advice.edits]
        cases.append({"entry": entry, "settings": settings, "edits": edits})
    return {"cases": cases}


def measure(recording, folder):
    card, sides = backend.open_card(), {}
    for each in recording["cases"]:
        for side, edits in (("before", []), ("after", each["edits"])):
            case = catalog.find(each["entry"]).case("h100", **each["settings"])
            case = edited_case(case, edits, tempfile.mkdtemp(dir=folder))
            launcher = case.kernel[case.grid, case.block]
            job, function = launcher.prepare(case.args, {}, case.machine, MAX_STEPS)
            image = Image(job)
            launch = backend.prepare(image, function, card)
            image.deliver(backend.run(launch, job, card)[0])
            file = Path(folder, str(len(sides)))
            profiler.set_aside(launch, file)
            sides[file] = each[side] = {"matches": case.mismatch() is None}
    readings = iter(profiler.profile(list(sides), METRICS, REPEATS))
    for side in sides.values():
        own = [next(readings) for _ in range(REPEATS)]
        side.update({name: [reading[name] for reading in own] for name in METRICS})
        print(side["matches"], *(statistics.median(side[name]) for name in METRICS))
    source = {"card": card.name, **card.versions, "Nsight Compute": profiler.version()}
    return {"source": source, "about": ABOUT, "cases": recording["cases"]}


if __name__ == "__main__":
    step, path = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        data = advise() if step == "advise" else measure(json.loads(path.read_text()), scratch)
    path.write_text(json.dumps(data, indent=1) + "\n")
