"""Kernels of the launches in traces/h100/development.json that are marked `language`."""

import math

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


@gs.kernel
def swap_halves(x, y):
    i = global_id()
    y.store(2 * i ^ x.size // 2, x.load(2 * i, 2))


@gs.kernel
def widen_halves(x, y, n):
    for i in range(global_id(), n // 4, gs.grid_dim.x * gs.block_dim.x):
        y.store(4 * i, tuple(v.astype(np.float32) for v in x.load(4 * i, 4)))


@gs.kernel
def turn_quarter(x, y, n):
    tile = gs.shared((32, 33), np.int32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    left, top = gs.block_idx.x * 32, gs.block_idx.y * 32
    for j in range(0, 32, 4):
        tile[ty + j, tx] = x[(top + ty + j) * n + left + tx]
    gs.barrier()
    for j in range(0, 32, 4):
        y[(n - 1 - left - ty - j) * n + top + tx] = tile[tx, ty + j]


@gs.kernel
def crop_window(x, y, pitch, width):
    row = gs.block_idx.x
    for c in range(gs.thread_idx.x, width, gs.block_dim.x):
        y[row * width + c] = x[(row + 3) * pitch + c + 5]


@gs.kernel
def roll_rows(x, y, n, shift):
    start = gs.block_idx.x * n
    for column in range(gs.thread_idx.x, n, gs.block_dim.x):
        target = column + shift
        if target >= n:
            target -= n
        y[start + target] = x[start + column]


@gs.kernel
def choose_source(mask, a, b, y, n):
    for i in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        if mask[i] != 0:
            y[i] = a[i]
        else:
            y[i] = b[i]


@gs.kernel
def zero_padded_tokens(x, lengths, y, steps, width):
    """Copies a batch of sequences, with zeros after each one's end."""
    sequence, step = gs.block_idx.y, gs.block_idx.x * gs.block_dim.y + gs.thread_idx.y
    start, live = (sequence * steps + step) * width, step < lengths[sequence]
    for column in range(4 * gs.thread_idx.x, width, 4 * gs.block_dim.x):
        y.store(start + column, x.load(start + column, 4, where=live))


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
def lagged_design_matrix(series, design, rows, variables: gs.Const, lags: gs.Const):
    """Builds a vector autoregression's regressors: a one, then every variable at each lag."""
    i = global_id()
    columns = 1 + variables * lags
    if i < rows * columns:
        row = i // columns
        column = i % columns
        if column == 0:
            design[i] = 1.0
        else:
            lag = (column - 1) // variables
            variable = (column - 1) % variables
            design[i] = series[(row + lags - 1 - lag) * variables + variable]


@gs.kernel
def melt_frame(ids, wide, long_ids, variables, values, columns: gs.Const):
    """Unpivots a frame stored by column into rows of an id, a column's code and its value."""
    row = global_id()
    rows = ids.size
    if row < rows:
        key = ids[row]
        for column in range(columns):
            at = column * rows + row
            long_ids[at] = key
            variables[at] = column
            values[at] = wide[at]


@gs.kernel
def take_twice(outer, inner, x, y):
    i = global_id()
    if i < y.size:
        y[i] = x[inner[outer[i]]]


@gs.kernel
def scatter_maximum(where, x, y):
    i = global_id()
    if i < x.size:
        gs.atomic_max(y, where[i], x[i])


@gs.kernel
def blend_two_rows(ids, table, y):
    row, part = global_id() // 16, global_id() % 16 * 4
    first, second = ids.load(2 * row, 2)
    u, v = table.load(first * 64 + part, 4), table.load(second * 64 + part, 4)
    y.store(row * 64 + part, tuple(0.5 * (p + q) for p, q in zip(u, v, strict=True)))


@gs.kernel
def interpolate_table(positions, table, y, n):
    i = global_id()
    if i < n:
        position = positions[i]
        cell = position >> 8
        weight = (position & 255).astype(np.float32) * (1 / 256)
        left = table[cell]
        y[i] = gs.fma(weight, table[cell + 1] - left, left)


@gs.kernel
def add_to_both_ends(edges, flux, balance, n):
    i = global_id()
    if i < n:
        source, target = edges.load(2 * i, 2)
        amount = flux[i]
        gs.atomic_add(balance, source, -amount)
        gs.atomic_add(balance, target, amount)


@gs.kernel
def hook_components(edges, labels, lowered, n):
    """A round of label propagation: an edge offers its smaller label to the other end."""
    for e in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        u, v = edges.load(2 * e, 2)
        first, second = labels[u], labels[v]
        if first != second:
            gs.atomic_min(lowered, v if first < second else u, min(first, second))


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
def smooth(x, y):
    i = global_id()
    y[i] = sum(x[i + k] * 0.125 for k in range(7))


@gs.kernel
def dilate_clamped(x, y, n):
    column, row = global_id(), gs.block_idx.y * gs.block_dim.y + gs.thread_idx.y
    columns = max(column - 1, 0), column, min(column + 1, n - 1)
    rows = max(row - 1, 0), row, min(row + 1, n - 1)
    y[row * n + column] = max([x[r * n + c] for r in rows for c in columns])


@gs.kernel
def wave_step(now, before, after):
    tile, t, i = gs.shared(520, np.float32), gs.thread_idx.x, global_id()
    tile[t] = now[i]
    if t < 8:
        tile[512 + t] = now[i + 512]
    gs.barrier()
    curve = -2.847 * tile[t + 4]
    for k, weight in enumerate((1.6, -0.2, 0.0254, -0.00179), 1):
        curve += weight * (tile[t + 4 - k] + tile[t + 4 + k])
    after[i] = 2 * tile[t + 4] - before[i] + 0.25 * curve


@gs.kernel
def halve_image(x, y, n):
    column, row = global_id(), gs.block_idx.y * gs.block_dim.y + gs.thread_idx.y
    total = np.float32(0)
    for r, p in enumerate((0.25, 0.5, 0.25)):
        for c, q in enumerate((0.25, 0.5, 0.25)):
            total += p * q * x[(2 * row + r) * (2 * n + 1) + 2 * column + c]
    y[row * n + column] = total


@gs.kernel
def upwind_advection(q, u, y, n, step):
    column = global_id()
    row = gs.block_idx.y * gs.block_dim.y + gs.thread_idx.y
    if 0 < column < n - 1 and row > 0:
        i = row * n + column
        here, speed = q[i], u[i]
        slope = here - q[i - 1] if speed > 0 else q[i + 1] - here
        y[i] = here - step * (speed * slope + here - q[i - n])


@gs.kernel
def decimate_by_two(x, taps, y):
    window = gs.shared(528, np.float32)
    t, start = gs.thread_idx.x, gs.block_idx.x * 512
    for j in range(t, 528, 256):
        window[j] = x[start + j]
    gs.barrier()
    total = np.float32(0)
    for k in range(12):
        total = gs.fma(window[2 * t + k], taps[k], total)
    y[global_id()] = total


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
def rolling_zscore(series, scores, window: gs.Const):
    """Scores each value against the mean and deviation of the window that ends at it."""
    tile = gs.shared(gs.block_dim.x + window - 1, np.float64)
    t, i = gs.thread_idx.x, global_id()
    if i < series.size:
        tile[t + window - 1] = series[i]
    if t < window - 1:
        tile[t] = series[min(max(i - window + 1, 0), series.size - 1)]
    gs.barrier()
    if i < series.size:
        total, squares = np.float64(0), np.float64(0)
        for k in range(window):
            v = tile[t + k]
            total += v
            squares = gs.fma(v, v, squares)
        mean = total * (1 / window)
        variance = (squares - total * mean) * (1 / (window - 1))
        scores[i] = (tile[t + window - 1] - mean) / math.sqrt(max(variance, 1e-12))


@gs.kernel
def scan_rows(x, y):
    row, carried = global_id() // 32, np.int32(0)
    for first in gs.loop(0, 512, 32):
        value = x[row * 512 + first + gs.lane_id()]
        for distance in (1, 2, 4, 8, 16):
            other = gs.shuffle_up(value, distance)
            value += other if gs.lane_id() >= distance else 0
        y[row * 512 + first + gs.lane_id()] = value + carried
        carried += gs.shuffle(value, 31)


@gs.kernel
def running_maximum(x, y):
    tile, t = gs.shared(128, np.float32), gs.thread_idx.x
    value = x[global_id()]
    for distance in (1, 2, 4, 8, 16, 32, 64):
        tile[t] = value
        gs.barrier()
        if t >= distance:
            value = max(value, tile[t - distance])
        gs.barrier()
    y[global_id()] = value


@gs.kernel
def offsets_of_pairs(x, y):
    i = global_id()
    first, second = x.load(2 * i, 2)
    total = first + second
    for distance in (1, 2, 4, 8, 16):
        other = gs.shuffle_up(total, distance)
        if gs.lane_id() >= distance:
            total += other
    y.store(2 * i, (total - first - second, total - second))


@gs.kernel
def rank_positives(x, y):
    counts, lane, warp = gs.shared(16, np.int32), gs.lane_id(), gs.warp_id()
    votes = gs.ballot(x[global_id()] > 0)
    if lane == 0:
        counts[warp] = votes.bit_count()
    gs.barrier()
    rank = (votes & ((np.uint32(1) << lane) - 1)).bit_count().astype(np.int32)
    for k in range(warp):
        rank += counts[k]
    y[global_id()] = rank


@gs.kernel
def suffix_sums(x, y):
    totals = gs.shared(8, np.float32)
    i, lane, warp = global_id(), gs.lane_id(), gs.warp_id()
    value = x[i]
    for distance in (1, 2, 4, 8, 16):
        later = gs.shuffle_down(value, distance)
        if lane + distance < 32:
            value += later
    if lane == 0:
        totals[warp] = value
    gs.barrier()
    for other in range(1, 8):
        if other > warp:
            value += totals[other]
    y[i] = value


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
def kaplan_meier_curves(deaths, censored, survival, times, enrolled):
    """Each cohort's survival curve, a warp to a cohort: a sum of exits, then a running product."""
    cohort = global_id() // 32
    lane = gs.lane_id()
    remaining = np.int32(enrolled)
    carried = np.float32(1)
    for first in range(0, times, 32):
        t = first + lane
        died = np.int32(0)
        exits = np.int32(0)
        if t < times:
            died = deaths[cohort * times + t]
            exits = died + censored[cohort * times + t]
        gone = exits
        for step in (1, 2, 4, 8, 16):
            before = gs.shuffle_up(gone, step)
            if lane >= step:
                gone += before
        at_risk = remaining - gone + exits
        share = 1.0 - died / max(at_risk, 1)
        for step in (1, 2, 4, 8, 16):
            earlier = gs.shuffle_up(share, step)
            if lane >= step:
                share *= earlier
        if t < times:
            survival[cohort * times + t] = carried * share
        carried *= gs.shuffle(share, 31)
        remaining -= gs.shuffle(gone, 31)


@gs.kernel
def count_in_shared(x, y):
    bins, t = gs.shared(1024, np.int32), gs.thread_idx.x
    for k in range(0, 1024, 256):
        bins[k + t] = 0
    gs.barrier()
    for k in range(16):
        gs.atomic_add(bins, x[gs.block_idx.x * 4096 + k * 256 + t], 1)
    gs.barrier()
    for k in range(0, 1024, 256):
        y[gs.block_idx.x * 1024 + k + t] = bins[k + t]


@gs.kernel
def count_in_replicas(x, bins, n):
    for i in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        gs.atomic_add(bins, gs.block_idx.x % 16 * 512 + x[i], 1)


@gs.kernel
def count_minima(x, y, n):
    bins, t = gs.shared(64, np.int32), gs.thread_idx.x
    if t < 64:
        bins[t] = 0
    gs.barrier()
    for i in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        gs.atomic_add(bins, min(x.load(4 * i, 4)), 1)
    gs.barrier()
    if t < 64:
        gs.atomic_add(y, t, bins[t])


@gs.kernel
def count_each_row(x, y, width):
    bins, t = gs.shared(32, np.int32), gs.thread_idx.x
    if t < 32:
        bins[t] = 0
    gs.barrier()
    for c in range(t, width, gs.block_dim.x):
        gs.atomic_add(bins, min(x[gs.block_idx.x * width + c], 31), 1)
    gs.barrier()
    if t < 32:
        y[gs.block_idx.x * 32 + t] = bins[t]


@gs.kernel
def confusion_counts(labels, counts, n):
    bins = gs.shared(400, np.int32)
    for b in range(gs.thread_idx.x, 400, gs.block_dim.x):
        bins[b] = 0
    gs.barrier()
    for i in range(global_id(), n, gs.grid_dim.x * gs.block_dim.x):
        gs.atomic_add(bins, labels[i] * 20 + labels[n + i], 1)
    gs.barrier()
    for b in range(gs.thread_idx.x, 400, gs.block_dim.x):
        gs.atomic_add(counts, b, bins[b])


@gs.kernel
def count_min_sketch(keys, sketch, bits, n):
    i = global_id()
    if i < n:
        key = keys[i]
        for row, factor in enumerate((0x9E3779B1, 0x7FEB352D, 0x846CA68B, 0x2C1B3C6D)):
            slot = (key * factor >> (32 - bits)).astype(np.int32)
            gs.atomic_add(sketch, (row << bits) + slot, 1)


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
def site_frequency_spectrum(haplotypes, spectrum, sites, words: gs.Const):
    """Counts sites by their number of minor alleles, from haplotypes packed 16 to a word."""
    bins = 8 * words + 1
    local = gs.shared(bins, np.int32)
    for k in range(gs.thread_idx.x, bins, gs.block_dim.x):
        local[k] = 0
    gs.barrier()
    for site in range(global_id(), sites, gs.grid_dim.x * gs.block_dim.x):
        derived = np.int32(0)
        for w in range(words):
            derived += np.int32(haplotypes[site * words + w].bit_count())
        gs.atomic_add(local, min(derived, 16 * words - derived), 1)
    gs.barrier()
    for k in range(gs.thread_idx.x, bins, gs.block_dim.x):
        if local[k] > 0:
            gs.atomic_add(spectrum, k, local[k])


@gs.kernel
def weekday_hour_crosstab(seconds, counts, utc_offset):
    """Counts Unix timestamps by local day of the week and hour of the day."""
    cells = gs.shared(7 * 24, np.int32)
    t = gs.thread_idx.x
    if t < 7 * 24:
        cells[t] = 0
    gs.barrier()
    for i in range(global_id(), seconds.size, gs.grid_dim.x * gs.block_dim.x):
        hours = ((seconds[i] + utc_offset) // 3600).astype(np.int32)
        weekday = (hours // 24 + 3) % 7
        gs.atomic_add(cells, weekday * 24 + hours % 24, 1)
    gs.barrier()
    if t < 7 * 24:
        gs.atomic_add(counts, t, cells[t])


@gs.kernel
def normalize_rows(x, y, width):
    first, total = global_id() // 32 * width, np.float32(0)
    for c in range(gs.lane_id(), width, 32):
        value = x[first + c]
        total = gs.fma(value, value, total)
    for mask in (16, 8, 4, 2, 1):
        total += gs.shuffle_xor(total, mask)
    scale = gs.rsqrt(total + 1e-6)
    for c in range(gs.lane_id(), width, 32):
        y[first + c] = x[first + c] * scale


@gs.kernel
def sparse_rows_by_eight(columns, values, x, y, width):
    row, part, total = global_id() // 8, global_id() % 8, np.float32(0)
    for k in range(row * width + part, (row + 1) * width, 8):
        total = gs.fma(values[k], x[columns[k]], total)
    for distance in (4, 2, 1):
        total += gs.shuffle_down(total, distance, width=8)
    if part == 0:
        y[row] = total


@gs.kernel
def column_ranges(x, y, rows, width):
    lows, highs = gs.shared((8, 32), np.float32), gs.shared((8, 32), np.float32)
    tx, ty, column = gs.thread_idx.x, gs.thread_idx.y, global_id()
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for r in range(ty, rows, 8):
        value = x[r * width + column]
        low, high = min(low, value), max(high, value)
    lows[ty, tx], highs[ty, tx] = low, high
    gs.barrier()
    if ty == 0:
        y[column] = max([highs[r, tx] for r in range(8)]) - min([lows[r, tx] for r in range(8)])


@gs.kernel
def column_energy(x, y, rows, n):
    partial = gs.shared((8, 32), np.float32)
    column, tx, ty = global_id(), gs.thread_idx.x, gs.thread_idx.y
    total = np.float32(0)
    for row in range(ty, rows, 8):
        value = x[row * n + column]
        total = gs.fma(value, value, total)
    partial[ty, tx] = total
    gs.barrier()
    if ty == 0:
        for other in range(1, 8):
            total += partial[other, tx]
        y[column] = total


@gs.kernel
def row_squared_errors(a, b, y, n):
    row, lane = global_id() // 32, gs.lane_id()
    total = np.float32(0)
    for column in range(2 * lane, n, 64):
        for p, q in zip(a.load(row * n + column, 2), b.load(row * n + column, 2), strict=True):
            total = gs.fma(p - q, p - q, total)
    for mask in (16, 8, 4, 2, 1):
        total += gs.shuffle_xor(total, mask)
    if lane == 0:
        y[row] = total / n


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
def multiply_tiles(a, b, y, n):
    p, q = gs.shared((16, 16), np.float32), gs.shared((16, 16), np.float32)
    tx, ty, total = gs.thread_idx.x, gs.thread_idx.y, np.float32(0)
    column, row = gs.block_idx.x * 16 + tx, gs.block_idx.y * 16 + ty
    for first in range(0, n, 16):
        p[ty, tx], q[ty, tx] = a[row * n + first + tx], b[(first + ty) * n + column]
        gs.barrier()
        for k in range(16):
            total = gs.fma(p[ty, k], q[k, tx], total)
        gs.barrier()
    y[row * n + column] = total


@gs.kernel
def multiply_strips(a, b, y, n):
    p, q = gs.shared((32, 32), np.float32), gs.shared((32, 32), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    column, row = gs.block_idx.x * 32 + tx, gs.block_idx.y * 32 + ty
    totals = [np.float32(0)] * 4
    for first in range(0, n, 32):
        for j in range(0, 32, 8):
            p[ty + j, tx] = a[(row + j) * n + first + tx]
            q[ty + j, tx] = b[(first + ty + j) * n + column]
        gs.barrier()
        for k in range(32):
            right = q[k, tx]
            for j in range(4):
                totals[j] = gs.fma(p[ty + 8 * j, k], right, totals[j])
        gs.barrier()
    for j in range(4):
        y[(row + 8 * j) * n + column] = totals[j]


@gs.kernel
def gram_matrix(a, y, n, depth):
    p, q = gs.shared((8, 32), np.float32), gs.shared((8, 32), np.float32)
    t, left, top = gs.thread_idx.x, gs.block_idx.x * 32, gs.block_idx.y * 32
    totals = [np.float32(0)] * 4
    for first in range(0, depth, 8):
        p[t // 32, t % 32] = a[(first + t // 32) * n + top + t % 32]
        q[t // 32, t % 32] = a[(first + t // 32) * n + left + t % 32]
        gs.barrier()
        for k in range(8):
            u, v = p.load((k, t // 16 * 2), 2), q.load((k, t % 16 * 2), 2)
            for j in range(4):
                totals[j] = gs.fma(u[j // 2], v[j % 2], totals[j])
        gs.barrier()
    for j in range(2):
        y.store((top + t // 16 * 2 + j) * n + left + t % 16 * 2, tuple(totals[2 * j : 2 * j + 2]))


@gs.kernel
def multiply_nine_each(a, b, y, n, depth):
    p, q = gs.shared((48, 17), np.float32), gs.shared((16, 48), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    column, row = gs.block_idx.x * 48 + tx, gs.block_idx.y * 48 + ty
    totals = [np.float32(0)] * 9
    for first in range(0, depth, 16):
        for j in (0, 16, 32):
            p[ty + j, tx] = a[(row + j) * depth + first + tx]
            q[ty, tx + j] = b[(first + ty) * n + column + j]
        gs.barrier()
        for k in range(16):
            u, v = [p[ty + j, k] for j in (0, 16, 32)], [q[k, tx + j] for j in (0, 16, 32)]
            for j in range(9):
                totals[j] = gs.fma(u[j // 3], v[j % 3], totals[j])
        gs.barrier()
    for j in range(9):
        y[(row + j // 3 * 16) * n + column + j % 3 * 16] = totals[j]


@gs.kernel
def multiply_outer_pairs(a, b, c, n, k):
    left, right = gs.shared((16, 32), np.float32), gs.shared((16, 32), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    row, column = gs.block_idx.y * 32, gs.block_idx.x * 32
    sums = [np.float32(0)] * 4
    for start in range(0, k, 16):
        for half in (0, 16):
            left[ty, tx + half] = a[(start + ty) * n + row + tx + half]
            right[ty, tx + half] = b[(start + ty) * n + column + tx + half]
        gs.barrier()
        for p in range(16):
            us, vs = left.load((p, 2 * ty), 2), right.load((p, 2 * tx), 2)
            for j in range(4):
                sums[j] = gs.fma(us[j // 2], vs[j % 2], sums[j])
        gs.barrier()
    for j in range(2):
        c.store((row + 2 * ty + j) * n + column + 2 * tx, (sums[2 * j], sums[2 * j + 1]))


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
def pairwise_covariance(frame, present, covariance, rows, columns: gs.Const):
    """Covariance of every two columns over the rows where both are present, in tiles of 16."""
    left, right = gs.shared((16, 16), np.float32), gs.shared((16, 16), np.float32)
    has_left, has_right = gs.shared((16, 16), np.float32), gs.shared((16, 16), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    i0, j0 = gs.block_idx.y * 16, gs.block_idx.x * 16
    n, sum_x, sum_y, sum_xy = np.float32(0), np.float32(0), np.float32(0), np.float32(0)
    for first in range(0, rows, 16):
        at = (first + ty) * columns + tx
        has_x, has_y = present[at + i0] != 0, present[at + j0] != 0
        left[ty, tx] = frame[at + i0] if has_x else 0.0
        right[ty, tx] = frame[at + j0] if has_y else 0.0
        has_left[ty, tx] = 1.0 if has_x else 0.0
        has_right[ty, tx] = 1.0 if has_y else 0.0
        gs.barrier()
        for k in range(16):
            x, y, p, q = left[k, ty], right[k, tx], has_left[k, ty], has_right[k, tx]
            n = gs.fma(p, q, n)
            sum_x = gs.fma(x, q, sum_x)
            sum_y = gs.fma(p, y, sum_y)
            sum_xy = gs.fma(x, y, sum_xy)
        gs.barrier()
    result = (sum_xy - sum_x * sum_y / n) / (n - 1) if n > 1 else 0.0
    covariance[(i0 + ty) * columns + j0 + tx] = result


@gs.kernel
def count_digits(x, y):
    value, digits = x[global_id()], 0
    while value:
        value //= 3
        digits += 1
    y[global_id()] = digits


@gs.kernel
def power_by_squaring(exponents, y):
    i = global_id()
    left, base, result = exponents[i], np.uint32(i) | 1, np.uint32(1)
    while left > 0:
        if left & 1:
            result *= base
        base *= base
        left >>= 1
    y[i] = result


@gs.kernel
def walk_to_the_wall(steps, wall):
    i = global_id()
    state, place, count = np.uint32(i) * 747796405 + 1, np.int32(0), 0
    while abs(place) < wall and count < 200:
        state = state * 1664525 + 1013904223
        place += 1 if state >> 31 else -1
        count += 1
    steps[i] = count


@gs.kernel
def next_greater(x, y, reach):
    i = global_id()
    mine, distance = x[i], 1
    while distance < reach and x[i + distance] <= mine:
        distance += 1
    y[i] = distance


@gs.kernel
def sum_marked_columns(masks, table, y):
    i = global_id()
    mask = masks[i]
    total = np.float32(0)
    while mask != 0:
        lowest = mask & -mask
        total += table[gs.block_idx.x * 32 + (lowest - 1).bit_count()]
        mask ^= lowest
    y[i] = total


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


@gs.kernel
def fisher_exact_tails(tables, log_factorial, p_values, count):
    """One-sided Fisher's exact tests: sums hypergeometric terms until they no longer matter."""
    i = global_id()
    if i < count:
        a = tables[4 * i]
        b = tables[4 * i + 1]
        c = tables[4 * i + 2]
        d = tables[4 * i + 3]
        log_term = -log_factorial[a + b + c + d]
        for margin in (a + b, c + d, a + c, b + d):
            log_term += log_factorial[margin]
        for cell in (a, b, c, d):
            log_term -= log_factorial[cell]
        term = np.float64(1)
        total = np.float64(1)
        while b > 0 and c > 0 and term > 1e-10 * total:
            a += 1
            d += 1
            term *= np.float64(b * c) / np.float64(a * d)
            total += term
            b -= 1
            c -= 1
        p_values[i] = total * math.exp(log_term)


@gs.kernel
def reflect_pad_rows(x, y, length, pad):
    """Copies each row of x into y with a mirrored margin of pad samples at both ends."""
    i = global_id()
    row = gs.block_idx.y
    padded = length + 2 * pad
    if i < padded:
        j = abs(i - pad)
        if j >= length:
            j = 2 * (length - 1) - j
        y[row * padded + i] = x[row * length + j]


@gs.kernel
def triangle_area_gather(corners, points, areas):
    """Gathers the three corners of each triangle of an indexed mesh and writes its area."""
    t = global_id()
    if t < areas.size:
        a, b, c = [3 * corners[3 * t + k] for k in range(3)]
        origin = [points[a + k] for k in range(3)]
        u = [points[b + k] - origin[k] for k in range(3)]
        v = [points[c + k] - origin[k] for k in range(3)]
        nx = u[1] * v[2] - u[2] * v[1]
        ny = u[2] * v[0] - u[0] * v[2]
        nz = u[0] * v[1] - u[1] * v[0]
        areas[t] = 0.5 * math.sqrt(nx * nx + ny * ny + nz * nz)


@gs.kernel
def running_peak_drawdown(prices, drawdowns, days):
    """One warp a series: scans the running maximum and writes each price's drop from it."""
    series = global_id() // 32
    lane = gs.lane_id()
    carry = np.float32(-math.inf)
    for start in range(0, days, 32):
        i = series * days + start + lane
        price = prices[i]
        peak = price
        for step in (1, 2, 4, 8, 16):
            peak = max(peak, gs.shuffle_up(peak, step))
        peak = max(peak, carry)
        drawdowns[i] = peak - price
        carry = gs.shuffle(peak, 31)


@gs.kernel
def split_gradient_bins(bins, gradients, totals, counts, rows):
    """Sums gradients and counts rows in the 64 bins of one feature for each block_idx.y."""
    sums = gs.shared(64, np.float32)
    hits = gs.shared(64, np.int32)
    t = gs.thread_idx.x
    feature = gs.block_idx.y
    if t < 64:
        sums[t] = 0.0
        hits[t] = 0
    gs.barrier()
    for row in range(global_id(), rows, gs.grid_dim.x * gs.block_dim.x):
        b = bins[feature * rows + row].astype(np.int32)
        gs.atomic_add(sums, b, gradients[row])
        gs.atomic_add(hits, b, 1)
    gs.barrier()
    if t < 64:
        gs.atomic_add(totals, feature * 64 + t, sums[t])
        gs.atomic_add(counts, feature * 64 + t, hits[t])


@gs.kernel
def best_class_index(scores, labels, classes):
    """One warp a row: finds the index of the highest score, the first of any ties."""
    row = global_id() // 32
    if row < labels.size:
        best = np.float32(-math.inf)
        where = np.int32(0)
        for c in range(gs.lane_id(), classes, 32):
            score = scores[row * classes + c]
            if score > best:
                best = score
                where = np.int32(c)
        for mask in (16, 8, 4, 2, 1):
            other, other_where = gs.shuffle_xor((best, where), mask)
            if other > best or (other == best and other_where < where):
                best = other
                where = other_where
        if gs.lane_id() == 0:
            labels[row] = where


@gs.kernel
def weight_gradient_tiles(dy, x, dw, batch, outputs, inputs):
    """dw = dy^T x from half inputs in 32 x 32 tiles, four rows for each thread of 32 x 8."""
    dy_tile = gs.shared((32, 32), np.float32)
    x_tile = gs.shared((32, 32), np.float32)
    tx, ty = gs.thread_idx.x, gs.thread_idx.y
    top, left = gs.block_idx.y * 32, gs.block_idx.x * 32
    acc = [np.float32(0) for _ in range(4)]
    for start in range(0, batch, 32):
        for i in range(4):
            r = ty + 8 * i
            dy_tile[r, tx] = dy[(start + r) * outputs + top + tx]
            x_tile[r, tx] = x[(start + r) * inputs + left + tx]
        gs.barrier()
        for k in range(32):
            right = x_tile[k, tx]
            column = dy_tile.load((k, 4 * ty), 4)
            for i in range(4):
                acc[i] = gs.fma(column[i], right, acc[i])
        gs.barrier()
    for i in range(4):
        dw[(top + 4 * ty + i) * inputs + left + tx] = acc[i]
