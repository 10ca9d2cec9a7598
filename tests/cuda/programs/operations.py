"""Every arithmetic operation of the IR, in every signature, on edge cases and random bits."""

import itertools

import ml_dtypes
import numpy as np

import gpusim as gs
from gpusim.ir import ops, types
from gpusim.lang.tracer import current

THREADS = 256


def from_bits(bits, dtype):
    if dtype == types.BOOL:
        return np.asarray(bits) & 1 == 1
    return np.asarray(bits, np.uint64).astype(types.UNSIGNED[dtype.itemsize]).view(dtype)


def edges(dtype):
    width = 8 * dtype.itemsize
    sign = 1 << width - 1
    if dtype not in types.FLOATS:
        small = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 65, 255, 1 << width // 2, 0x0C0B0A09]
        return from_bits(
            [*small, sign - 1, sign, sign + 1, *(2 * sign - n for n in (1, 2, 7))], dtype
        )
    info = ml_dtypes.finfo(dtype)
    numbers = np.array([1, 1.5, 2.5, 0.1, 3, info.max, info.smallest_normal]).astype(dtype)
    infinity = sign - (1 << info.nmant)
    patterns = [0, 1, infinity, infinity + 1, infinity + (1 << info.nmant - 1), sign - 1]
    patterns += numbers.view(types.UNSIGNED[dtype.itemsize]).tolist()
    return from_bits([bits | top for bits in patterns for top in (0, sign)], dtype)


def spread(dtype, count, random):
    """Random bits, with runs of low zeros that make ties and small numbers."""
    width = 8 * dtype.itemsize
    bits = random.bit_generator.random_raw(count)
    shift = random.integers(0, width, count).astype(np.uint64)
    if dtype not in types.FLOATS:
        return from_bits(bits >> np.uint64(64 - width) >> shift * (bits & np.uint64(1)), dtype)
    values = from_bits(bits, dtype)
    values[::2] = np.ldexp(
        random.integers(-4096, 4097, count // 2), -random.integers(0, 30, count // 2)
    )
    values[::8] *= 4096
    return from_bits(values.view(f"u{dtype.itemsize}") + (bits % np.uint64(16) == 0), dtype)


def operands(name, signature):
    dtypes, random = signature[:-1], np.random.default_rng(len(name))
    if len(dtypes) == 1 and dtypes[0].itemsize <= 2:
        return [from_bits(np.arange(256 ** dtypes[0].itemsize), dtypes[0])]
    corners = [edges(dtype) for dtype in dtypes]
    picks = np.array(list(itertools.product(*(range(len(each)) for each in corners))))
    columns = [
        np.concatenate([each[picks[:, at]], spread(each.dtype, 1 << 14, random)])
        for at, each in enumerate(corners)
    ]
    if name in ("floor_div", "floor_mod"):
        columns[1][columns[1] == 0] = 5
    if name in ("fast_sin", "fast_cos"):  # their accuracy is promised only up to pi
        columns[0][np.abs(columns[0]) > np.pi] = 1
    return columns


@gs.kernel
def apply(name, inputs: gs.Const, *arrays):
    i = gs.block_idx.x * THREADS + gs.thread_idx.x
    for at in gs.unroll(0, len(arrays), inputs + 1):
        *sources, out = arrays[at : at + inputs + 1]
        if i < out.size:
            values = [source[i].value for source in sources]
            out[i] = gs.Scalar(current().compute(name, *values, dtype=out.dtype))


def arrays_for(name):
    """For each signature, the operands and then the result."""
    with np.errstate(all="ignore"):
        return [
            [*columns, np.zeros(len(columns[0]), signature[-1])]
            for signature in ops.ARITHMETIC[name].signatures
            for columns in [operands(name, signature)]
        ]


def launch(name, groups, **options):
    blocks = -(-max(len(group[0]) for group in groups) // THREADS)
    arrays = itertools.chain(*groups)
    apply[blocks, THREADS](name, len(groups[0]) - 1, *arrays, timing=False, **options)


if __name__ == "__main__":
    for name in ops.ARITHMETIC:
        launch(name, arrays_for(name))
