"""Reading upstream's results, and watching the accesses that a kernel makes."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import gpusim as gs
from primitives import ck

MACHINE_OF = {32: "h100", 64: "mi300x"}
on_both_machines = pytest.mark.parametrize("machine", MACHINE_OF.values())


def results(name, family="ck"):
    path = Path(__file__).parent.parent / family / "data" / f"{name}.json"
    return json.loads(path.read_text())["cases"]


def for_each(cases):
    names = [case.get("name", str(number)) for number, case in enumerate(cases)]
    return pytest.mark.parametrize("case", cases, ids=names)


def named(cases, name):
    (case,) = (case for case in cases if case["name"] == name)
    return case


_TRANSFORMS = {
    "pass_through": (ck.make_pass_through_transform, "length"),
    "pad": (ck.make_pad_transform, "length", "left", "right"),
    "left_pad": (ck.make_left_pad_transform, "length", "left"),
    "right_pad": (ck.make_right_pad_transform, "length", "right"),
    "merge": (ck.make_merge_transform, "lengths"),
    "unmerge": (ck.make_unmerge_transform, "lengths"),
    "embed": (ck.make_embed_transform, "lengths", "coefficients"),
    "xor": (ck.make_xor_with_modulo_transform, "lengths"),
    "xor_no_modulo": (ck.make_xor_transform, "lengths"),
    "freeze": (ck.make_freeze_transform, "index"),
    "slice": (ck.make_slice_transform, "length", "begin", "end"),
}


def descriptor_from(spec):
    descriptor = ck.make_naive_tensor_descriptor(spec["lengths"], spec["strides"])
    for stage in spec["stages"]:
        transforms = []
        for step in stage:
            make, *fields = _TRANSFORMS[step["op"]]
            transforms.append(make(*(step[field] for field in fields)))
        lower, upper = ([step[side] for step in stage] for side in ("lower", "upper"))
        descriptor = ck.transform_tensor_descriptor(descriptor, transforms, lower, upper)
    return descriptor


def scrambled(count):
    """The inputs of upstream's reductions."""
    h = (np.arange(1, count + 1, dtype=np.uint64) * 2654435761).astype(np.uint32)
    return h ^ h >> 16


def order_sensitive(a, x):
    """Upstream's test operator: neither commutative nor associative."""
    return (a ^ (a >> 15)) * 31 + x


def new_log(threads, room=160):
    """Row 0 of a thread's log counts the rows after it."""
    return np.zeros((threads, room + 1, 3), np.int32)


def read_log(log):
    """For each thread, its accesses in order, as (tag, offset, width)."""
    return [[tuple(row) for row in rows[1 : 1 + rows[0][0]]] for rows in log.tolist()]


def watch(log, views, function, *args, **options):
    """Call `function` in a kernel, logging each access to `views[tag]` as the thread makes it."""
    with _logging(log, {id(view.tensor): tag for tag, view in views.items()}):
        return function(*args, **options)


def _append(log, entry, where=True):
    thread = gs.thread_idx.x
    row = log[thread, 0, 0] + 1
    log.store((thread, 0, 0), [row], where)
    for column, number in enumerate(entry):
        log.store((thread, row, column), [number], where)


@contextmanager
def _logging(log, tags):
    def logged(access, width_of):
        def wrapper(tensor, index, data, *where):
            if id(tensor) in tags:
                entry = (tags[id(tensor)], tensor.layout(index), width_of(data))
                _append(log, entry, *where)
            return access(tensor, index, data, *where)

        return wrapper

    with (
        patch.object(gs.Tensor, "load", logged(gs.Tensor.load, int)),
        patch.object(gs.Tensor, "store", logged(gs.Tensor.store, len)),
        patch.object(gs, "atomic_max", logged(gs.atomic_max, lambda _: 1)),
    ):
        yield


def instructions_of(tag, offset, width, valid):
    """The accesses that stand for one of upstream's, on int32: none is wider than 16 bytes."""
    return [(tag, offset + at, min(width, 4)) for at in range(0, width, 4) if valid]
