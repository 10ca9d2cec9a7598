"""Upstream's tiles, partitions and atoms, run on the simulator: who gets what, in which order.

Every source element holds its own offset, so what a thread receives says where it read.
"""

import numpy as np
import pytest

import gpusim as gs
from primitives import cute
from tests.primitives.cute.upstream import cases, layout

MACHINES = pytest.mark.parametrize("machine", ["h100", "mi300x"])


def operation(name):
    if name.startswith("universal"):
        return cute.UniversalCopy(int(name[9:]))
    return cute.LdMatrix(int(name[10]), name.endswith("trans"))


def atom_of(case):
    return cute.CopyAtom(operation(case["atom"]), f"uint{case['elem_bits']}")


def tiled_copy_of(case):
    return cute.make_tiled_copy(
        atom_of(case), layout(case["thr_layout"]), layout(case["val_layout"])
    )


@gs.kernel
def gather(x, view, take, sizes, out):
    who = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
    part = take(gs.Tensor(x, view), who)
    assert part.shape == sizes
    for i in gs.unroll(part.size):
        if out[who, i] >= 0:
            out[who, i] = part.linear[i]


def check_parts(view, take, sizes, offsets, machine, threads=True):
    """Each part has upstream's offsets, and every one that overhangs `view` is out of bounds."""
    offsets = np.array(offsets, np.int32)
    shape = view.mode_sizes
    where = [take(cute.make_identity_tensor(shape), who) for who in range(len(offsets))]
    inside = np.array([[cute.elem_less(w(i), shape) for i in range(w.size)] for w in where])
    assert inside.sum() == view.size
    launch = gather[(1, len(offsets)) if threads else (len(offsets), 1)]
    x = np.arange(max(offsets.max() + 1, view.cosize), dtype=np.int32)
    out = np.where(inside, 0, -1).astype(np.int32)
    launch(x, view, take, sizes, out, machine=machine, timing=False)
    np.testing.assert_array_equal(out, np.where(inside, offsets, -1))
    if not inside.all():
        with pytest.raises(gs.KernelError, match="of its parent"):
            launch(x, view, take, sizes, np.zeros_like(out), machine=machine, timing=False)


@MACHINES
@cases("local_tile")
def test_local_tile(case, machine):
    rows, expected = case["grid"][0], case["expect"]

    def take(tensor, k):
        return cute.local_tile(tensor, tuple(case["tile"]), (k % rows, k // rows))

    sizes = layout(expected["layout"]).mode_sizes
    check_parts(layout(case["a"]), take, sizes, expected["offsets"], machine, threads=False)


@MACHINES
@cases("local_partition")
def test_local_partition(case, machine):
    def take(tensor, thread):
        return cute.local_partition(tensor, layout(case["thr_layout"]), thread)

    sizes = layout(case["expect"]["layout"]).mode_sizes
    check_parts(layout(case["a"]), take, sizes, case["expect"]["offsets"], machine)


@cases("tiled_copy", "ldmatrix_tiled_copy")
def test_partitions_of_layouts(case):
    expected = case["expect"]
    if "error" in expected:
        with pytest.raises(gs.CompileError, match=r"has 2 values, but .* takes 4 at a time"):
            tiled_copy_of(case)
        return
    tiled = tiled_copy_of(case)
    assert tiled.layout_tv == layout(expected["layout_tv"])
    for side, key in (("S", "src"), ("D", "dst")):
        for thread, wanted in enumerate(expected[f"offsets_{side}"]):
            part, first = getattr(tiled.get_slice(thread), f"partition_{side}")(layout(case[key]))
            assert part.shape == gs.Layout(expected[f"shape_{side}"]).shape
            assert [first + part(i) for i in range(part.size)] == wanted


@gs.kernel
def copy_tiled(tiled, src, dst, src_layout, dst_layout):
    mine = tiled.get_slice(gs.thread_idx.x)
    reads = mine.partition_S(gs.Tensor(src, src_layout))
    cute.copy(tiled, reads, mine.partition_D(gs.Tensor(dst, dst_layout)))


@MACHINES
@cases("tiled_copy", where=lambda case: "error" not in case["expect"])
def test_tiled_copy(case, machine):
    tiled, expected = tiled_copy_of(case), case["expect"]
    reads, writes = layout(case["src"]), layout(case["dst"])
    for side, view in (("S", reads), ("D", writes)):

        def take(tensor, thread, side=side):
            return getattr(tiled.get_slice(thread), f"partition_{side}")(tensor)

        sizes = gs.Layout(expected[f"shape_{side}"]).mode_sizes
        check_parts(view, take, sizes, expected[f"offsets_{side}"], machine)

    src = (np.arange(reads.cosize) % 251 + 1).astype(tiled.atom.dtype)
    dst = np.zeros(writes.cosize, src.dtype)
    launch = copy_tiled[1, tiled.threads]
    if np.size(expected["offsets_S"]) > reads.size:
        with pytest.raises(gs.KernelError, match="out-of-bounds"):
            launch(tiled, src, dst, reads, writes, machine=machine, timing=False)
        return
    run = launch(tiled, src, dst, reads, writes, machine=machine, timing=False)
    wanted = np.zeros_like(dst)
    wanted[expected["offsets_D"]] = src[expected["offsets_S"]]
    np.testing.assert_array_equal(dst, wanted)
    size, count = tiled.atom.op.bits // 8, tiled.atom.layout_src[1].size
    for op, side in (("load", "S"), ("store", "D")):
        accesses = [each for each in run.program.instructions if each.op == op]
        starts = [src.itemsize * first for first in expected[f"offsets_{side}"][0][::count]]
        assert [each.size for each in accesses] == [size] * len(starts)
        if op == "load" or "swizzle" not in case["dst"]:  # A swizzle's offsets are run-time.
            assert [each.offset for each in accesses] == starts


@gs.kernel
def through_matrices(tiled, reverse, src_layout, dst_layout, got, back):
    """Shared memory holds its offsets. `ldmatrix` gives `got`, and `stmatrix` of that `back`."""
    t = gs.thread_idx.x
    tile, echo = gs.shared(back.size, got.dtype), gs.shared(back.size, got.dtype)
    for i in range(t, back.size, 32):
        tile[i] = i
    gs.barrier()
    mine = tiled.get_slice(t)
    fragment = cute.make_fragment_like(mine.partition_D(dst_layout)[0], got.dtype)
    cute.copy(tiled, mine.partition_S(gs.Tensor(tile, src_layout)), fragment)
    for i in gs.unroll(fragment.size):
        got[t, i] = fragment.linear[i]
    cute.copy(reverse, fragment, reverse.get_slice(t).partition_D(gs.Tensor(echo, src_layout)))
    gs.barrier()
    for i in range(t, back.size, 32):
        back[i] = echo[i]


def load_and_store_matrices(tiled, reads, writes):
    op, dtype = tiled.atom.op, tiled.atom.dtype
    store = cute.CopyAtom(cute.StMatrix(op.matrices, op.transpose), dtype)
    got, back = np.zeros((32, reads.size // 32), dtype), np.zeros(reads.cosize, dtype)
    reverse = cute.make_tiled_copy_D(store, tiled)
    through_matrices[1, 32](tiled, reverse, reads, writes, got, back, timing=False)
    np.testing.assert_array_equal(back, np.arange(back.size))
    return got


@cases("ldmatrix_tiled_copy")
def test_ldmatrix_tiled_copy(case):
    reads, writes = layout(case["src"]), layout(case["dst"])
    got = load_and_store_matrices(tiled_copy_of(case), reads, writes)
    source_of = {writes(i): reads(i) for i in range(reads.size)}
    assert got.tolist() == [[source_of[n] for n in row] for row in case["expect"]["offsets_D"]]


@cases("ldmatrix_atoms")
def test_ldmatrix_atom(case):
    atom, expected = atom_of(case), case["expect"]
    assert getattr(cute, case["cute_name"]) == atom.op
    for name in ("src_bits", "dst_bits"):
        assert getattr(atom.op, name) == layout(expected[name])
    for name in ("src", "dst", "ref"):
        assert getattr(atom, f"layout_{name}") == layout(expected[name])
    block = gs.Layout(atom.layout_ref.size)
    tiled = cute.TiledCopy(atom, atom.layout_ref, (block.size,))
    for side in ("src", "dst"):
        held = [[n for (n,) in tiled.elements(lane, side)] for lane in range(32)]
        assert held == expected[f"{side}_table"]
    assert load_and_store_matrices(tiled, block, block).tolist() == expected["dst_table"]
