import numpy as np

import gpusim as gs


@gs.kernel
def two_cursors(src, dst, steps, lead: gs.Const, step: gs.Const):
    read, write = gs.thread_idx.x + lead, gs.thread_idx.x
    for _ in range(steps):
        dst[write] = src[read]
        read += step
        write += 32


@gs.kernel
def one_cursor(src, dst, steps):
    at = gs.thread_idx.x
    for _ in range(steps):
        dst[at] = src[at]
        at += 32


SRC = np.arange(256, dtype=np.int32)


def test_variables_that_move_together_share_one_register():
    dst = np.zeros(128, np.int32)
    twins = two_cursors[1, 32](SRC, dst, 4, 0, 32).counters.instructions
    assert (dst == SRC[:128]).all()
    assert twins == one_cursor[1, 32](SRC, dst, 4).counters.instructions


def test_variables_that_start_or_step_differently_stay_apart():
    dst = np.zeros(128, np.int32)
    two_cursors[1, 32](SRC, dst, 4, 1, 32)
    assert (dst == SRC[1:129]).all()
    two_cursors[1, 32](SRC, dst, 4, 0, 64)
    assert (dst == SRC.reshape(4, 64)[:, :32].ravel()).all()
