"""Helpers that several test modules use."""

import json
from pathlib import Path

import numpy as np

import gpusim as gs

ROOT = Path(__file__).parent.parent


def recording(name):
    return json.loads((ROOT / "traces" / name).read_text(encoding="utf-8"))


def elementwise(function, result_dtype, *arrays, **options):
    """`function` of each thread's elements, in a kernel."""
    function = gs.device(function) if hasattr(function, "__code__") else function
    out = np.zeros(len(arrays[0]), result_dtype)

    @gs.kernel
    def apply(out, function, *inputs):
        i = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
        if i < out.size:
            out[i] = function(*[x[i] for x in inputs])

    threads = min(len(out), 256)
    apply[-(-len(out) // threads), threads](out, function, *arrays, timing=False, **options)
    return out


def line_of(error):
    """The text of the line that an error, or its first finding, points at."""
    place = error.findings[0] if isinstance(error, gs.KernelError) else error
    return Path(place.file).read_text(encoding="utf-8").splitlines()[place.line - 1].strip()
