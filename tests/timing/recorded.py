"""Replaying the launches that were recorded on an H100, and one set on an H200.

`python -m tests.timing.recorded [PATTERN]` prints the model's figures beside the card's.
"""

import json
import math
import re
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gpusim as gs
from primitives import catalog
from tests.timing import development, rewritten, unseen

TRACES = Path(__file__).parents[2] / "traces" / "h100"
SETS = ("kernels", "rewritten", "catalog", "variants", "development", "unseen", "h200")
WRITTEN = {"rewritten": rewritten, "development": development, "unseen": unseen}
LONG = 20_000  # cycles, beyond which the cost of a launch cannot flatter the model


class Result(NamedTuple):
    name: str
    card: int
    model: int
    card_instructions: int
    model_instructions: int

    @property
    def error(self):
        return self.model / self.card - 1

    @property
    def instruction_error(self):
        return self.model_instructions / self.card_instructions - 1


def cases(name):
    file = {"rewritten": "kernels", "h200": "../h200/kernels"}.get(name, name)
    return json.loads((TRACES / f"{file}.json").read_text())["cases"]


def name_of(case):
    if "entry" in case:
        return f"{case['entry']} {'x'.join(map(str, case['settings'].values()))}"
    numbers = [arg[key] for arg in case["args"] for key in ("value", "below") if key in arg]
    shape = f"{math.prod(case['grid'])}x{math.prod(case['block'])}"
    return " ".join([case["kernel"], shape, *map(str, numbers)])


@lru_cache(maxsize=1)
def _pattern(count):
    return ((np.arange(count, dtype=np.uint32) * 2654435761 >> 8) % 17).astype(np.int8) - 8


def argument(arg):
    dtype = np.dtype(arg["dtype"])
    if "value" in arg:
        return dtype.type(arg["value"])
    count, init = arg["count"], arg["init"]
    if init == "zeros":
        return np.zeros(count, dtype)
    if init == "random":
        return np.random.RandomState(0).randint(0, arg["below"], count).astype(dtype)
    return (np.arange(count) if init == "ascending" else _pattern(count)).astype(dtype)


def ptx_of(name, case):
    if "family" in case:
        return TRACES / name / f"{case['family']}.ptx"
    return TRACES / ("kernels.ptx" if name == "h200" else f"{name}.ptx")


_module = cache(gs.load_ptx)


def launch_of(name, case):
    """A launcher and its arguments."""
    if "entry" in case:
        made = catalog.find(case["entry"]).case(**case["settings"])
        return made.kernel[made.grid, made.block], made.args
    is_written = name == "rewritten" or "language" in case
    kernel = (vars(WRITTEN[name]) if is_written else _module(ptx_of(name, case)))[case["kernel"]]
    return kernel[tuple(case["grid"]), tuple(case["block"])], tuple(map(argument, case["args"]))


def run(name, case):
    launcher, args = launch_of(name, case)
    return launcher(*args, machine="h200" if name == "h200" else "h100", check=False)


def replay(name, case):
    ran = run(name, case)
    counts = case["instructions"], ran.counters.instructions
    return Result(name_of(case), case["cycles"], ran.cycles, *counts)


def summary(results):
    """The mean error, that over long launches, the worst, and the mean error in instructions."""
    errors = np.abs([each.error for each in results])
    long = [abs(each.error) for each in results if each.card > LONG]
    counts = np.abs([each.instruction_error for each in results])
    return errors.mean(), np.mean(long or [0]), errors.max(), counts.mean()


def main(pattern=""):
    for name in SETS:
        titled = ((f"{name} {c.get('family', '')} {name_of(c)}", c) for c in cases(name))
        chosen = [case for title, case in titled if re.search(pattern, title)]
        results = [replay(name, case) for case in chosen]
        for each in results:
            errors = f"{each.error:+8.1%}{each.instruction_error:+7.0%}"
            print(f"{each.name:44}{each.card:9,}{each.model:9,}{errors}")
        if results:
            line = "{}: mean {:.1%}, long launches {:.1%}, worst {:.1%}; instructions {:.1%}\n"
            print(line.format(name, *summary(results)))


if __name__ == "__main__":
    main(*sys.argv[1:])
