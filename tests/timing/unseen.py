"""Kernels of the launches in traces/h100/unseen.json that are marked `language`."""

import math

import numpy as np

import gpusim as gs
from tests.timing.rewritten import global_id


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
