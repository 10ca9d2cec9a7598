"""CuTe's own C++, compiled by nvcc, makes the accesses that `primitives.cute` makes."""

import numpy as np
import pytest

import gpusim as gs
from gpusim import Layout
from primitives import cute
from tests.foreign.support import installed, needs_nvcc

CUTLASS = installed("nvidia-cutlass")
pytestmark = [needs_nvcc, pytest.mark.skipif(not CUTLASS, reason="needs nvidia-cutlass's headers")]

ROWS = Layout((32, 64), (64, 1))
# The element, and the layouts of the source and the destination.
COPIES = [
    (np.uint32, Layout(16), Layout(16)),
    (np.uint8, Layout((8, 4)), Layout((8, 4), (1, 16))),
    (np.uint16, Layout((4, 8), (8, 1)), Layout((4, 8), (8, 1))),
    (np.uint32, Layout((4, 4), (4, 1)), Layout((4, 4))),
    (np.uint32, Layout(8, 2), Layout(8)),
    (np.uint16, Layout((2, 6), (1, 4)), Layout((2, 6))),
    (np.uint64, Layout((2, 3), (1, 8)), Layout((2, 3))),
    (np.uint32, Layout(((2, 2), (2, 3)), ((1, 4), (2, 8))), Layout((4, 6))),
    (np.uint16, Layout((4, 2, 2), (1, 16, 4)), Layout((4, 2, 2), (1, 32, 4))),
    (np.uint32, Layout((4, 3), (1, 0)), Layout((4, 3))),
]
# The element, the atom's bits, the layouts of threads and values, and those of the two tensors.
TILED = [
    (np.uint32, 128, Layout((16, 8), (8, 1)), Layout((1, 4)), ROWS, ROWS),
    (np.uint16, 128, Layout((4, 8)), Layout((8, 1)), Layout((64, 16)), Layout((64, 16), (1, 72))),
    (np.uint32, 32, Layout((8, 4), (4, 1)), Layout((2, 2)), ROWS, Layout((32, 64))),
    (np.uint16, 64, Layout((8, 8), (8, 1)), Layout((2, 8), (8, 1)), ROWS, ROWS),
    (
        np.uint8,
        16,
        Layout((32, 2)),
        Layout((1, 2)),
        Layout((32, 8), (10, 1)),
        Layout((32, 8), (8, 1)),
    ),
    (
        np.uint64,
        64,
        Layout(((2, 4), 4), ((1, 8), 2)),
        Layout((1, 1)),
        Layout((16, 8)),
        Layout((16, 8), (8, 1)),
    ),
]


def spelt(part):
    if isinstance(part, Layout):
        return f"make_layout({spelt(part.shape)}, {spelt(part.stride)})"
    if isinstance(part, tuple):
        return f"make_tuple({', '.join(map(spelt, part))})"
    return f"Int<{part}>{{}}"


def cpp_kernel(name, dtype, src, dst, body):
    return f"""__global__ void {name}({dtype.__name__}_t* x, {dtype.__name__}_t* y) {{
        using T = {dtype.__name__}_t;
        auto src = make_tensor(make_gmem_ptr(x), {spelt(src)});
        auto dst = make_tensor(make_gmem_ptr(y), {spelt(dst)});
        {body}
    }}\n"""


STAGED = f"""__shared__ __align__(16) T staged[32 * 64];
    auto tile = make_tensor(make_smem_ptr(staged),
                            composition(Swizzle<3, 3, 3>{{}}, {spelt(ROWS)}));
    auto values = {spelt(Layout((1, 8)))};
    auto in = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEALWAYS<uint128_t>, T>{{}},
                              {spelt(Layout((8, 8), (8, 1)))}, values);
    auto out = make_tiled_copy(Copy_Atom<UniversalCopy<uint128_t>, T>{{}},
                               {spelt(Layout((32, 2)))}, values);
    auto reader = in.get_slice(threadIdx.x);
    auto writer = out.get_slice(threadIdx.x);
    copy(in, reader.partition_S(src), reader.partition_D(tile));
    cp_async_fence();
    cp_async_wait<0>();
    __syncthreads();
    copy(out, writer.partition_S(tile), writer.partition_D(dst));"""


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    text = "#include <cute/tensor.hpp>\nusing namespace cute;\n"
    for number, case in enumerate(COPIES):
        text += cpp_kernel(f"copy{number}", *case, "copy(src, dst);")
    for number, (dtype, bits, threads, values, *tensors) in enumerate(TILED):
        atom = f"Copy_Atom<UniversalCopy<uint_bit_t<{bits}>>, T>{{}}"
        body = f"""auto tiled = make_tiled_copy({atom}, {spelt(threads)}, {spelt(values)});
            auto mine = tiled.get_slice(threadIdx.x);
            copy(tiled, mine.partition_S(src), mine.partition_D(dst));"""
        text += cpp_kernel(f"tiled{number}", dtype, *tensors, body)
    source = tmp_path_factory.mktemp("cute") / "copies.cu"
    source.write_text(text + cpp_kernel("staged", np.uint16, ROWS, ROWS, STAGED))
    return gs.load_cuda(source, CUTLASS.locate_file("cutlass_library/source/include"))


@gs.kernel
def ours(x, y, src, dst, operation):
    operation(gs.Tensor(x, src), gs.Tensor(y, dst))


def compare(theirs, threads, dtype, src, dst, operation):
    def observed(launch, *constants):
        x, y = np.arange(1, src.cosize + 1).astype(dtype), np.zeros(dst.cosize, dtype)
        steps = launch(x, y, *constants, record=True, timing=False).trace.accesses()
        accesses = [(s.warp, s.op, s.instruction.size, s.addresses.tolist()) for s in steps]
        return accesses, y.tolist()

    accesses, result = observed(theirs[1, threads])
    assert any(result)
    assert observed(ours[1, threads], src, dst, operation) == (accesses, result)


def tiled_copy(op, threads, values, src, dst):
    tiled = cute.make_tiled_copy(cute.CopyAtom(op, src.dtype), threads, values)
    mine = tiled.get_slice(gs.thread_idx.x)
    cute.copy(tiled, mine.partition_S(src), mine.partition_D(dst))


@pytest.mark.parametrize("number", range(len(COPIES)))
def test_copy(upstream, number):
    compare(upstream[f"copy{number}"], 1, *COPIES[number], cute.copy)


@pytest.mark.parametrize("number", range(len(TILED)))
def test_tiled_copy(upstream, number):
    dtype, bits, threads, values, *tensors = TILED[number]

    def operation(src, dst):
        tiled_copy(cute.UniversalCopy(bits), threads, values, src, dst)

    compare(upstream[f"tiled{number}"], threads.size, dtype, *tensors, operation)


def test_an_asynchronous_copy_through_swizzled_shared_memory(upstream):
    def operation(src, dst):
        tile = gs.shared(cute.composition(gs.Swizzle(3, 3, 3), ROWS), np.uint16)
        tiled_copy(cute.CpAsync(128), Layout((8, 8), (8, 1)), Layout((1, 8)), src, tile)
        cute.cp_async_fence()
        cute.cp_async_wait(0)
        gs.barrier()
        tiled_copy(cute.UniversalCopy(128), Layout((32, 2)), Layout((1, 8)), tile, dst)

    compare(upstream["staged"], 64, np.uint16, ROWS, ROWS, operation)
