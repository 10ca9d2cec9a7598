"""Kernels of the launches in traces/h100/unseen.json that are marked `language`."""

import math

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


@gs.kernel
def complete_spectrum(half, full, size):
    """Expands each half spectrum of a real signal to all its bins by conjugate symmetry."""
    k = global_id()
    if k < size:
        row = gs.block_idx.y
        mirrored = k > size // 2
        source = size - k if mirrored else k
        re, im = half.load(2 * (row * (size // 2 + 1) + source), 2)
        full.store(2 * (row * size + k), (re, -im if mirrored else im))


@gs.kernel
def compensate_motion(reference, vectors, predicted, width, height):
    """Predicts each 16x16 macroblock from a reference frame, at a half-pixel motion vector."""
    vx, vy = vectors.load(2 * (gs.block_idx.y * gs.grid_dim.x + gs.block_idx.x), 2)
    x = global_id()
    top = gs.block_idx.y * 16 + gs.thread_idx.y * 4
    left = min(max(x + (vx >> 1) - 16, 0), width - 2)
    right = left + (vx & 1)
    for y in gs.unroll(4):
        upper = min(max(top + y + (vy >> 1) - 16, 0), height - 2) * width
        lower = upper + (vy & 1) * width
        total = np.int32(2)
        for at in (upper + left, upper + right, lower + left, lower + right):
            total += reference[at].astype(np.int32)
        predicted[(top + y) * width + x] = (total >> 2).astype(np.uint8)


@gs.kernel
def fold_pulsar(series, profiles, hits, length, first_frequency, frequency_step):
    """Folds a time series into 64 phase bins at one trial spin frequency for each row of blocks."""
    power = gs.shared(64, np.float32)
    counts = gs.shared(64, np.int32)
    t = gs.thread_idx.x
    trial = gs.block_idx.y
    if t < 64:
        power[t] = 0.0
        counts[t] = 0
    gs.barrier()
    frequency = np.float64(first_frequency) + np.float64(frequency_step) * np.float64(trial)
    for i in range(global_id(), length, gs.grid_dim.x * gs.block_dim.x):
        phase = (np.float64(i) * frequency * 64.0).astype(np.int32) & 63
        gs.atomic_add(power, phase, series[i])
        gs.atomic_add(counts, phase, 1)
    gs.barrier()
    if t < 64:
        gs.atomic_add(profiles, trial * 64 + t, power[t])
        gs.atomic_add(hits, trial * 64 + t, counts[t])


@gs.kernel
def log_mel_energies(spectra, filters, energies, bins, bands):
    """Multiplies power spectra by a filter bank in tiles of 32 frames by 16 bands; takes logs."""
    power = gs.shared((32, 17), np.float32)
    weights = gs.shared((16, 16), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    band = global_id()
    frame = gs.block_idx.y * 32 + ty
    sums = [np.float32(0)] * 4
    for start in range(0, bins, 16):
        for r in range(4):
            re, im = spectra.load(2 * ((frame + 8 * r) * bins + start + tx), 2)
            power[ty + 8 * r, tx] = gs.fma(re, re, im * im)
        for r in range(2):
            weights[ty + 8 * r, tx] = filters[(start + ty + 8 * r) * bands + band]
        gs.barrier()
        for k in range(16):
            weight = weights[k, tx]
            for r in range(4):
                sums[r] = gs.fma(power[ty + 8 * r, k], weight, sums[r])
        gs.barrier()
    for r in range(4):
        energies[(frame + 8 * r) * bands + band] = math.log(max(sums[r], 1e-10))


@gs.kernel
def parallax_occlusion(relief, albedo, shaded, width, height, layer):
    """Steps each view ray down into a 512x512 relief map and fetches the colour where it lands."""
    x = global_id()
    y = gs.block_idx.y * gs.block_dim.y + gs.thread_idx.y
    if x >= width or y >= height:
        return
    u, v = np.float32(x), np.float32(y)
    du = 3.0 * u / np.float32(width) - 1.5
    dv = 3.0 * v / np.float32(height) - 1.5
    depth = np.float32(0)
    texel = (y & 511) * 512 + (x & 511)
    while depth < np.float32(relief[texel]):
        u += du
        v += dv
        depth += layer
        texel = (v.astype(np.int32) & 511) * 512 + (u.astype(np.int32) & 511)
    shaded[y * width + x] = albedo[texel] * (1.0 - depth * (1.0 / 512.0))
