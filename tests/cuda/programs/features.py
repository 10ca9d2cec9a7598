"""Lane operations under divergence, barriers, atomics, locks, and every kind of memory."""

import functools
import itertools

import ml_dtypes
import numpy as np

import gpusim as gs

MACHINES = ("h100", "mi300x")
random = np.random.default_rng(0)


def numbers(shape, dtype=np.int32):
    return random.integers(0 if np.dtype(dtype).kind == "u" else -99, 100, shape).astype(dtype)


def launch(kernel, grid, block, *args, machines=MACHINES, **options):
    for machine in machines:
        copies = [a.copy() if isinstance(a, np.ndarray) and a.base is None else a for a in args]
        kernel[grid, block](*copies, machine=machine, timing=False, **options)


@gs.kernel
def identities(out):
    t = gs.warp_id() * gs.warp_size() + gs.lane_id()
    for k, value in enumerate((*gs.thread_idx, *gs.block_idx, *gs.grid_dim)):
        out[gs.block_idx.z, gs.block_idx.y, gs.block_idx.x, t, k] = value


@gs.kernel
def across_lanes(x, out, moves, every: gs.Const):
    t = gs.thread_idx.x
    value, operand = x[t], (t * 7 + 3) % 70
    if every == 1 or t * t % 11 % every == 0:
        for k, move in enumerate(moves):
            out[k, t] = move(value, operand)


def shuffles():
    functions = (gs.shuffle, gs.shuffle_up, gs.shuffle_down, gs.shuffle_xor)
    for shuffle, width in itertools.product(functions, (None, 2, 16, 32)):
        yield functools.partial(shuffle, width=width)
        yield lambda v, _, shuffle=shuffle, width=width: shuffle(v, 5, width)


def votes():
    yield lambda v, _: gs.ballot(v > 0).astype(np.int64)
    for vote, limit in itertools.product((gs.any, gs.all), (-100, -95, 95)):
        yield lambda v, _, vote=vote, limit=limit: vote(v > limit)


def amd_moves():
    amd = gs.amd
    controls = [amd.quad_perm(2, 0, 3, 3), amd.row_shl(3), amd.row_shr(1), amd.row_ror(5)]
    controls += [amd.row_newbcast(9), amd.WAVE_SHL, amd.WAVE_SHR, amd.WAVE_ROL, amd.WAVE_ROR]
    controls += [amd.ROW_MIRROR, amd.ROW_HALF_MIRROR, amd.ROW_BCAST15, amd.ROW_BCAST31]
    for control, masks in itertools.product(controls, ((15, 15, False), (10, 7, True))):
        yield lambda v, _, control=control, masks=masks: amd.dpp(-1, v, control, *masks)
    for pattern in (0x041F, 0x80E4, 0xC0A0, 0xE000):
        yield lambda v, _, pattern=pattern: amd.ds_swizzle(v, pattern)
    yield lambda v, operand: amd.ds_bpermute(4 * operand, v)


def lanes():
    launch(identities, (2, 3, 2), (5, 7, 3), np.zeros((2, 3, 2, 105, 9), np.int32))
    for (threads, every), (moves, dtype, machines) in itertools.product(
        ((128, 1), (100, 1), (128, 2)),
        (
            (shuffles, np.float16, MACHINES),
            (votes, np.int64, MACHINES),
            (amd_moves, np.int32, ("mi300x",)),
        ),
    ):
        moves = tuple(moves())
        args = (numbers(threads, dtype), np.zeros((len(moves), threads), dtype), moves, every)
        # Unchecked, a shuffle from an inactive lane gives zero on both machines.
        launch(across_lanes, 1, threads, *args, machines=machines, check=False)


@gs.kernel
def early_exit(x, out, n, trips):
    t, ring = gs.thread_idx.x, gs.shared(200, np.int32)
    if t >= n or t % 5 == 4:
        return
    value = x[t]
    for trip in range(trips):
        ring[t] = value
        gs.barrier()
        if trip % 2 == 0:
            value += ring[(t + 5) % n] + gs.ballot(value > 0).bit_count().astype(np.int32)
        gs.barrier()
    out[gs.block_idx.x, t] = value


@gs.kernel
def warp_scan(x, out):
    t, partial = gs.thread_idx.x, gs.shared(128, np.int32)
    partial[t] = total = x[t]
    for step in (1, 2, 4, 8, 16):
        gs.sync_warp()
        if gs.lane_id() >= step:
            total += partial[t - step]
        gs.sync_warp()
        partial[t] = total
    out[t] = total


@gs.kernel
def reverse_through_shared(x, out):
    tile = gs.shared(x.size, x.dtype)
    for i in gs.loop(gs.thread_idx.x, x.size, gs.block_dim.x):
        tile[i] = x[i]
    gs.barrier()
    for i in gs.loop(gs.thread_idx.x, x.size, gs.block_dim.x):
        out[i] = tile[x.size - 1 - i]


@gs.kernel
def own_tables(x, out):
    t = gs.thread_idx.x
    small, first, second = (gs.registers(n, x.dtype) for n in (3, 24, 24))
    for k in range(24):
        small[(t + k) % 3], first[(t + k) % 24], second[k] = x[k], x[k + 1], x[t % 7 + k]
    chosen = first if t % 3 else second
    out[t, 0], out[t, 1] = small[t % 3], chosen[t * 5 % 24]
    out.store((t, 2), chosen.load(t % 12 * 2, 2))


@gs.kernel
def guarded(x, out, width: gs.Const):
    t, tile = gs.thread_idx.x, gs.shared(out.size, x.dtype)
    tile.store(t * width, x.load(t * 2 * width, width, t % 3 > 0))
    gs.barrier()
    out.store(t * width, tile.load((t * 6 % 96) * width, width, t % 7 > 0), t < 90)


@gs.kernel
def buffers(x, out):
    t = gs.thread_idx.x
    gs.amd.buffer_store(out, 4 * t - 8, gs.amd.buffer_load(x, 4 * t, 4))


@gs.kernel
def views(source, target, empty, scale, shift, flag):
    y, x = gs.block_idx.x, gs.thread_idx.x
    target[y, x] = source[y, x] * scale + (shift if flag else empty.size)


@gs.kernel
def matrices(x, out, count: gs.Const, transposed: gs.Const):
    t, tile, back = gs.thread_idx.x, gs.shared(512, x.dtype), gs.shared(512, x.dtype)
    gs.nvidia.cp_async(tile, 8 * t, x, 8 * t, 8, t % 9 > 0)
    gs.nvidia.cp_async_fence()
    back.store(8 * t, (0,) * 8)
    gs.nvidia.cp_async_wait()
    gs.barrier()
    held = gs.nvidia.ldmatrix(tile, 8 * (t * 2 % 64), count, transposed)
    gs.nvidia.stmatrix(back, 8 * t, held, not transposed)
    gs.barrier()
    out.store(8 * t, back.load(8 * t, 8))


@gs.kernel
def async_copies(x, out, width: gs.Const):
    t, tile = gs.thread_idx.x, gs.shared(out.size, x.dtype)
    if t % 4:
        gs.nvidia.cp_async(tile, width * t, x, 2 * width * t, width, t < 40)
        gs.nvidia.cp_async_fence()
        gs.nvidia.cp_async_wait()
        out.store(width * t, tile.load(width * t, width))


def memory():
    launch(early_exit, 2, 200, numbers(200), np.zeros((2, 200), np.int32), 110, 5)
    launch(warp_scan, 1, 128, numbers(128), np.zeros(128, np.int32))
    for size, machine in ((50_000, "h100"), (16_384, "mi300x")):
        args = (numbers(size), np.zeros(size, np.int32))
        launch(reverse_through_shared, 1, 1024, *args, machines=(machine,))
    for dtype in (np.uint8, np.float64):
        launch(own_tables, 1, 70, numbers(40, dtype), np.zeros((70, 4), dtype))
    for width in (1, 2, 4, 8, 16):
        launch(guarded, 1, 96, numbers(192 * width, np.int8), np.zeros(96 * width, np.int8), width)
    launch(buffers, 1, 64, numbers(203), np.zeros(211, np.int32), machines=("mi300x",))
    for scale, shift in ((np.float16(1.5), 2), (0.1, np.int8(-3))):
        both = numbers((12, 70), np.float32)
        launch(views, 6, 33, both[::-2, 3:69:2], both[::2, 1:34], np.zeros(0), scale, shift, True)
    for settings in itertools.product((1, 2, 4), (False, True)):
        args = (numbers(512, np.float16), np.zeros(512, np.float16), *settings)
        launch(matrices, 1, 64, *args, machines=("h100",))
    for width in (1, 2, 4):
        args = (numbers(80 * width), np.zeros(96 * width, np.int32), width)
        launch(async_copies, 1, 96, *args, machines=("h100",))


@gs.kernel
def combine(x, updates, *outs):
    """Updates whose result is the same in any order."""
    t = gs.thread_idx.x
    for update, out in zip(updates, outs, strict=True):
        tile = gs.shared(8, x.dtype)
        if t < 8:
            tile[t] = 1
        gs.barrier()
        if t % 3:
            update(tile, t % 8, x[t])
            update(out, t % 5, x[t])
        gs.barrier()
        if t < 8:
            out[8 + t] = tile[t]


@gs.kernel
def swap_own(x, out, slots):
    """No two threads share an element, so what each atomic returns is known."""
    t, tile = gs.thread_idx.x, gs.shared(100, x.dtype)
    for column, place in ((0, tile), (4, slots)):
        gs.atomic_store(place, t, x[t])
        out[t, column] = gs.atomic_exchange(place, t, x[t + 1])
        if t % 2:
            gs.atomic_cas(place, t, x[t + t % 4 // 2], x[t + 2])
        out[t, column + 1] = gs.atomic_cas(place, t, x[t + 1], x[t + 3])
        out[t, column + 2] = gs.atomic_load(place, t)


@gs.kernel
def sum_reals(x, total):
    gs.atomic_add(total, gs.thread_idx.x % total.size, x[gs.block_idx.x, gs.thread_idx.x])


@gs.kernel
def compact(x, count, out):
    value = x[gs.block_idx.x, gs.thread_idx.x]
    if value > 0:
        out[gs.atomic_add(count, 0, 1)] = value


@gs.kernel
def locked_sum(x, lock, total, seen):
    t = gs.thread_idx.x
    for trip in gs.loop(2):
        if (t + trip) % 3:
            while gs.atomic_cas(lock, 0, 0, 1) != 0:
                pass
            gs.fence()
            total[0] += x[t]
            gs.fence()
            gs.atomic_store(lock, 0, 0)
        seen[gs.block_idx.x, trip, t] = gs.shuffle_xor(x[t], 1) + gs.all(t >= 0)
        gs.barrier()


@gs.kernel
def grid_barrier(x, arrived, staged, out):
    b, t = gs.block_idx.x, gs.thread_idx.x
    staged[b, t] = x[b, t] * 2
    gs.fence()
    gs.barrier()
    if t == 0:
        gs.atomic_add(arrived, 0, 1)
        while gs.atomic_load(arrived, 0) < gs.grid_dim.x:
            pass
        gs.fence()
    gs.barrier()
    out[b, t] = staged[(b + 1) % gs.grid_dim.x, t]


def atomics():
    reals = (gs.atomic_add, gs.atomic_sub, gs.atomic_min, gs.atomic_max)
    integers = (*reals, gs.atomic_and, gs.atomic_or, gs.atomic_xor)
    for dtypes, updates in (
        ((np.int32, np.uint32, np.int64, np.uint64), integers),
        ((np.float32, np.float64), reals),
        ((np.float16, ml_dtypes.bfloat16), reals[:2]),
    ):
        for dtype in dtypes:
            x = (numbers(100, dtype).astype(np.int64) // 8).astype(dtype)
            launch(combine, 1, 100, x, updates, *(np.ones(16, dtype) for _ in updates))
    for dtype in (np.uint8, np.float16, np.float32, np.int64):
        args = (numbers(104, dtype), np.zeros((100, 8), dtype), np.zeros(100, dtype))
        launch(swap_own, 1, 100, *args)
    for dtype in (np.float32, np.float64):
        launch(sum_reals, 64, 128, random.normal(size=(64, 128)).astype(dtype), np.zeros(4, dtype))
    launch(compact, 8, 64, numbers((8, 64)), np.zeros(1, np.int32), np.zeros(512, np.int32))
    lock, total, seen = (np.zeros(shape, np.int32) for shape in (1, 1, (3, 2, 70)))
    launch(locked_sum, 3, 70, numbers(70), lock, total, seen)
    staged, out = (np.zeros((40, 70), np.int32) for _ in range(2))
    launch(grid_barrier, 40, 70, numbers((40, 70)), np.zeros(1, np.int32), staged, out)


if __name__ == "__main__":
    lanes()
    memory()
    atomics()
