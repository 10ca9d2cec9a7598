"""Small kernels that the tests of traces, plots and the stepper share."""

import inspect

import numpy as np

import gpusim as gs
from primitives import catalog


def line_in(kernel, text):
    """The number of the kernel's first line that has this text."""
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    return first + next(index for index, line in enumerate(lines) if text in line)


def entry(name, machine="h100", record=(0,), **settings):
    return catalog.find(name).case(machine, **settings).run(record=record)


@gs.kernel
def warp_sum(out):
    value = gs.lane_id()
    distance = gs.warp_size() // 2
    while distance:
        value += gs.shuffle_down(value, distance)
        distance //= 2
    out[gs.lane_id()] = value


@gs.kernel
def strided(x, y, stride, shift):
    y[gs.thread_idx.x] = x[gs.thread_idx.x * stride + shift]


@gs.device
def doubled(number):
    twice = number + number
    return twice  # noqa: RET504


@gs.kernel
def reverse(x, y):
    tile = gs.shared(64, np.int32)
    t = gs.thread_idx.x
    i = gs.block_idx.x * 64 + t
    value = x[i]
    if t % 2:
        value = doubled(value)
    tile[t] = value
    gs.barrier()
    y[i] = tile[63 - t]


def reversed_run(blocks=2, **options):
    x = np.arange(64 * blocks, dtype=np.int32) + 100
    y = np.zeros_like(x)
    return reverse[blocks, 64](x, y, **options), y


@gs.kernel
def long_loop(out, trips):
    tile = gs.shared(32, np.int32)
    total = np.int32(0)
    for trip in range(trips):
        total += trip
        tile[gs.lane_id()] = total
    out[gs.lane_id()] = tile[gs.lane_id()]
