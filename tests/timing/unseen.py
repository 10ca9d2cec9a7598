"""Kernels of the launches in traces/h100/unseen.json that are marked `language`."""

import math

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


@gs.kernel
def zero_padded_tokens(x, lengths, y, steps, width):
    """Copies a batch of sequences, with zeros after each one's end."""
    sequence, step = gs.block_idx.y, gs.block_idx.x * gs.block_dim.y + gs.thread_idx.y
    start, live = (sequence * steps + step) * width, step < lengths[sequence]
    for column in range(4 * gs.thread_idx.x, width, 4 * gs.block_dim.x):
        y.store(start + column, x.load(start + column, 4, where=live))


@gs.kernel
def hook_components(edges, labels, lowered, n):
    """A round of label propagation: an edge offers its smaller label to the other end."""
    for e in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        u, v = edges.load(2 * e, 2)
        first, second = labels[u], labels[v]
        if first != second:
            gs.atomic_min(lowered, v if first < second else u, min(first, second))


@gs.kernel
def anisotropic_diffusion(x, y, width, height, sharpness):
    """A Perona-Malik step, with no flow through the border."""
    column, row = global_id(), gs.block_idx.y * gs.block_dim.y + gs.thread_idx.y
    if column < width and row < height:
        centre, flow = x[row * width + column], np.float32(0)
        for r, c in (
            (max(row - 1, 0), column),
            (min(row + 1, height - 1), column),
            (row, max(column - 1, 0)),
            (row, min(column + 1, width - 1)),
        ):
            step = x[r * width + c] - centre
            flow = gs.fma(step, math.exp(-sharpness * step * step), flow)
        y[row * width + column] = centre + 0.2 * flow


@gs.kernel
def quoted_regions(quotes, inside):
    """Prefix parity of a bitmap of quotation marks. A block takes each record."""
    warps = gs.block_dim.x // 32
    parities = gs.shared(warps, np.uint32)
    lane, warp = gs.lane_id(), gs.warp_id()
    words, parity = [], np.uint32(0)
    for word in quotes.load(2 * global_id(), 2):
        for shift in (1, 2, 4, 8, 16):
            word ^= word << shift
        word ^= 0 - parity
        parity = word >> 31
        words.append(word)
    odd = gs.ballot(parity != 0)
    if lane == 0:
        parities[warp] = odd.bit_count()
    gs.barrier()
    before = (odd & ((np.uint32(1) << lane) - 1)).bit_count().astype(np.uint32)
    for w in range(warps - 1):
        if w < warp:
            before += parities[w]
    inside.store(2 * global_id(), tuple(word ^ (0 - (before & 1)) for word in words))


@gs.kernel
def count_min_sketch(keys, sketch, bits, n):
    i = global_id()
    if i < n:
        key = keys[i]
        for row, factor in enumerate((0x9E3779B1, 0x7FEB352D, 0x846CA68B, 0x2C1B3C6D)):
            slot = (key * factor >> (32 - bits)).astype(np.int32)
            gs.atomic_add(sketch, (row << bits) + slot, 1)


@gs.kernel
def spectral_centroids(spectra, centroids, frames, bins):
    """The power-weighted mean bin of each complex spectrum. Sixteen lanes take a frame."""
    frame, part = global_id() // 16, gs.thread_idx.x % 16
    total, moment = np.float32(0), np.float32(0)
    if frame < frames:
        for k in range(part, bins, 16):
            re, im = spectra.load(2 * (frame * bins + k), 2)
            power = gs.fma(re, re, im * im)
            total += power
            moment = gs.fma(power, np.float32(k), moment)
    for mask in (8, 4, 2, 1):
        total += gs.shuffle_xor(total, mask)
        moment += gs.shuffle_xor(moment, mask)
    if part == 0 and frame < frames:
        centroids[frame] = moment / (total + 1e-9)


@gs.kernel
def triangular_product(lower, b, c, m, n):
    """The lower triangle of an m x m matrix times an m x n one. Blocks are 32x8."""
    left, right = gs.shared(1024, np.float32), gs.shared((32, 32), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    top, column = gs.block_idx.y * 32, gs.block_idx.x * 32 + tx
    sums = [np.float32(0)] * 4
    for start in range(0, top + 32, 32):
        for i in range(4):
            r = ty + 8 * i
            entry = lower[(top + r) * m + start + tx]
            left[r * 32 + tx] = entry if start + tx <= top + r else 0.0
            right[r, tx] = b[(start + r) * n + column]
        gs.barrier()
        for k in range(0, 32, 4):
            values = [right[k + j, tx] for j in range(4)]
            for i in range(4):
                for p, q in zip(left.load((ty + 8 * i) * 32 + k, 4), values, strict=True):
                    sums[i] = gs.fma(p, q, sums[i])
        gs.barrier()
    for i in range(4):
        c[(top + ty + 8 * i) * n + column] = sums[i]


@gs.kernel
def jacobi_symbols(pairs, symbols, n):
    """The symbol (a / m) of each pair, with m made odd."""
    i = global_id()
    if i < n:
        a, m = pairs.load(2 * i, 2)
        m |= 1
        sign = np.int32(1)
        while a != 0:
            while a & 1 == 0:
                a >>= 1
                if m & 7 == 3 or m & 7 == 5:
                    sign = -sign
            if a < m:
                a, m = m, a
                if a & m & 3 == 3:
                    sign = -sign
            a -= m
        symbols[i] = sign if m == 1 else 0
