"""CUDA C++, through each compiler."""

import collections
import ctypes
import math
import pickle

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from tests.foreign.support import HERE, needs_numba_cuda, needs_nvcc
from tests.support import line_of

SOURCE = HERE / "features.cu"
BUILDS = {"nvcc": ("nvcc", ()), "debug": ("nvcc", "-G"), "nvrtc": ("nvrtc", ())}
NEEDS = {"nvcc": needs_nvcc, "nvrtc": needs_numba_cuda}


@pytest.fixture(
    scope="module", params=[pytest.param(n, marks=NEEDS[b[0]]) for n, b in BUILDS.items()]
)
def build(request):
    return request.param


@pytest.fixture(scope="module")
def module(build):
    compiler, options = BUILDS[build]
    return gs.load_cuda(
        SOURCE, compiler=compiler, options=options, instantiate="demo::scale<float, 3>"
    )


def test_a_template_by_its_name_in_the_source(module):
    x, y = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    module["scale<float, 3>"][2, 64](x, n=100, y=y)
    assert (y == 3 * x).all()
    with pytest.raises(gs.LaunchError, match=r"instantiate=\['scale<int, 3>'\]"):
        module["scale<int, 3>"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros(8)}, r"x holds float64, and the kernel takes float ?\*"),
        ({"x": np.zeros(16, np.float32)[::2]}, "gets only its address"),
        ({"x": [1.0, 2.0]}, "x is a pointer, so it takes an array"),
        ({"y": np.broadcast_to(np.zeros(8, np.float32), 8)}, "write to y, which is read-only"),
        ({"n": 2.5}, "n is an integer of 32 bits"),
        ({"n": 2**31}, "does not fit its 32 bits"),
        ({"n": np.zeros(1)}, "not a pointer"),
        ({"m": 1}, r"\(x, y, n\): got an unexpected keyword"),
        ({"machine": "mi300x"}, "is PTX, which mi300x cannot run"),
        ({"backend": "cuda"}, "its own tools"),
    ],
)
def test_wrong_arguments_are_refused_by_name(module, change, message):
    given = {"x": np.zeros(8, np.float32), "y": np.zeros(8, np.float32), "n": 8}
    with pytest.raises(gs.LaunchError, match=message):
        module["scale"][1, 8](**given | change)


def test_structs(module):
    x, y = np.arange(8, dtype=np.float32), np.zeros(6, np.float32)
    named = collections.namedtuple("Affine", "x shift factor weights")
    for weights in ((1.0, 2.0, 3.0), (ctypes.c_float * 3)(1, 2, 3)):
        module["affine"][1, 6](named(x, np.int16(2), np.float64(0.5), weights), y, 100.0)
        assert y.tolist() == [(i + 2) / 2 + i % 3 + 101 for i in range(6)]
    with pytest.raises(gs.KernelError, match=r"a\.x\[8\]"):
        module["affine"][1, 6](named(x, np.int16(3), np.float64(0.5), weights), y, 0.0)
    with pytest.raises(gs.LaunchError, match="a takes 40 bytes, and this is 32"):
        module["affine"][1, 6]((x, 2, 0.5, weights), y, 0.0)


def test_a_parameter_that_is_reached_through_its_address(module):
    even, odd = np.zeros((2, 2), np.int32)
    module["by_address"][1, 4]({"rows": (even, odd), "values": (5, 6, 7, 8)})
    assert (even.tolist(), odd.tolist()) == ([5, 7], [6, 8])


def test_a_pointer_to_pointers_takes_a_list_of_arrays(module):
    x, y = np.arange(4, dtype=np.float32), np.zeros((3, 4), np.float32)
    module["batched"][3, 4]([x, None, -x], list(y), (2, 1))
    assert y.tolist() == [[1, 3, 5, 7], [0] * 4, [1, -1, -3, -5]]
    with pytest.raises(gs.KernelError, match=r"out-of-bounds: .* x\[1\]\[3\]"):
        module["batched"][2, 4]([x, x[:3].copy()], list(y), (2, 1))
    with pytest.raises(gs.LaunchError, match=r"x\[0\] holds float64"):
        module["batched"][1, 4]([np.zeros(4)], list(y), (2, 1))


def test_division_of_128_bits(module):
    x = np.random.default_rng(0).integers(1, 2**64, (64, 2), np.uint64)
    x[:, 1] = x[:, 1] >> np.arange(64, dtype=np.uint64) | 1
    y = np.zeros_like(x)
    module["wide_division"][1, 64](x, y, timing=False)
    assert y.tolist() == [[a * a // b % 2**64, a * a % b] for a, b in x.tolist()]


def test_shared_arrays_have_the_shapes_that_templates_and_constants_give_them(module):
    trace = module["shaped"][1, 2](np.float32([5, 7]), record=True).trace
    assert [trace.buffer(name).shape for name in ("padded", "tile")] == [(3, 17), (4, 4)]
    assert trace.last_writer("padded", (1, 1)).value == 7


def test_constant_and_device_variables(module):
    y = np.arange(4, dtype=np.float32)
    module["polynomial"][1, 4](y)
    assert y.tolist() == np.polyval([1, 2, 3, 4], range(4)).tolist()
    module.variable("coefficients", np.float32)[:] = 0, 0, 0, 9
    module["polynomial"][1, 4](y)
    assert (y.tolist(), module.variable("launches").tolist()) == ([9] * 4, [2])


def test_a_kernel_can_be_sent_to_another_process(module):
    y = np.zeros(2, np.int32)
    pickle.loads(pickle.dumps(module["virtual_calls"]))[1, 2](y)
    assert y.tolist() == [0, 1]


def test_dynamic_shared_memory(module):
    data = np.arange(128, dtype=np.int32)
    module["reverse"][2, 64](data, shared_bytes=256)
    assert (data.reshape(2, 64)[:, ::-1].ravel() == np.arange(128)).all()
    module["reverse"][2, 64, 0, 256](data)
    assert (data == np.arange(128)).all()
    with pytest.raises(gs.KernelError, match="out-of-bounds"):
        module["reverse"][2, 64](data, shared_bytes=252)


def test_local_arrays_and_divergent_loops(module):
    data = np.random.default_rng(0).integers(0, 99, (64, 13), np.int32)
    expected = np.sort(data)
    module["sort_rows"][2, 32](data, 13)
    assert (data == expected).all()


def test_recursion(module):
    x, y = np.arange(12, dtype=np.int32), np.arange(12, dtype=np.int32)
    module["recursive"][1, 12](x, y)
    assert x.tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89]
    assert y.tolist() == [2 ** (n + 1) + 2**n - n - 3 for n in range(12)]
    with pytest.raises(gs.KernelError, match="nested more than 64 deep"):
        module["recursive"][1, 1](np.int32([1]), np.int32([70]))


def test_virtual_functions(module):
    y = np.zeros(6, np.int32)
    module["virtual_calls"][1, 6](y)
    assert y.tolist() == [0, 1, 2, 9, 4, 25]


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_the_math_library_is_within_its_documented_four_ulps(module, name, dtype):
    x, y = np.random.default_rng(0).normal(0, 20, 64).astype(dtype), np.zeros((64, 12), dtype)
    module[f"library<{name}>"][1, 64](x, y, timing=False)
    v = x.astype(np.float64)
    expected = [np.exp(v / 8), np.log(abs(v)), np.sin(v), np.tan(v * 2**20), abs(v) ** 1.5]
    expected += [np.arctan2(v, 2), np.tanh(v), np.cbrt(v), np.fmod(v, 0.75), np.round(v)]
    expected += [abs(v) ** -0.5, [math.erf(each / 16) for each in v]]
    np.testing.assert_array_max_ulp(y, np.transpose(expected).astype(dtype), 4)


def test_half_precision(module):
    x, y = np.arange(16, dtype=np.float16) / 2, np.zeros(1, ml_dtypes.bfloat16)
    expected = np.maximum(x * x + 1, [3, 0] * 8)
    module["halves"][1, 8](x, y)
    assert (x == expected).all()
    assert y[0] == 6
    with pytest.raises(gs.LaunchError, match=r"y holds float16.*astype\(ml_dtypes.bfloat16\)"):
        module["halves"][1, 8](x, y.astype(np.float16))


def test_cooperative_groups_wait_for_the_whole_grid(module):
    x, y = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    for _ in range(2):
        module["grid_sum"][4, 64](x, np.zeros(16, np.int32), y)
        assert (y == x.sum()).all()


def test_tiles_of_several_warps(module):
    x, y = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    module["wide_tiles"][2, 128](x, y)
    assert (y == np.repeat([40, 104 + 1, 168, 232], 64)).all()


def test_a_lock_within_a_warp_and_between_blocks(module):
    total = np.zeros(1, np.int32)
    module["locked"][3, 40](np.zeros(1, np.int32), total)
    assert total[0] == 120


def test_a_tiled_product_loads_its_rows_as_vectors(module, build):
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 32, 32)).astype(np.float32)
    c = np.zeros_like(a)
    run = module["matmul"][(2, 2), (16, 16)](a, b, c, 32)
    assert (c == a @ b).all()
    if build != "debug":  # ptxas gives 4 LDS.128 and 16 LDS for each tile
        assert run.counters.shared_load_requests == 32 * 2 * 20


def test_printf(module, capsys):
    module["speak"][1, 2](2.5, -(2**40))
    assert capsys.readouterr().out == "".join(
        f"{start}  2.50% -1099511627776 0xff z\n" for start in ("0: even", "1: odd")
    )


def test_assert(module):
    module["insist"][1, 8](8)
    with pytest.raises(gs.KernelError, match=r"thread 5 .* threadIdx.x < n fails") as caught:
        module["insist"][1, 8](5)
    assert line_of(caught.value) == "assert(threadIdx.x < n);"


def test_a_race_is_told_in_the_words_of_the_source(module):
    with pytest.raises(gs.KernelError, match=r"tile\[\d+\].*__syncthreads\(\)") as caught:
        module["unsynchronised"][1, 64](np.zeros(64, np.float32))
    later, earlier = caught.value.findings[0].accesses
    assert [frame.text for frame in later.stack] == [
        "y[ID] = neighbour(tile);",
        "return tile[threadIdx.x ^ 32];",
    ]
    assert earlier.stack[0].text == "tile[threadIdx.x] = y[ID];"


def test_an_overrun_names_the_element_as_the_source_declares_it(module):
    with pytest.raises(gs.KernelError, match=r"thread 4 of block 0, padded\[4, 2\] is not within"):
        module["overrun"][1, 5](np.zeros(5, np.float32))


def test_counters_and_traces_are_by_source_line(module):
    y = np.arange(32, dtype=np.float32)
    run = module["columns"][1, 32](y, record=True)
    conflicts = {
        line.text: line.bank_conflicts for line in run.lines.values() if line.bank_conflicts
    }
    assert conflicts == {
        "tile[32 * threadIdx.x] = y[ID];": 31,
        "y[ID] = tile[32 * (31 - threadIdx.x)];": 31,
    }
    writer = run.trace.last_writer("tile", 64, block=0)
    assert (writer.thread, writer.value, writer.source) == (
        2,
        2.0,
        "tile[32 * threadIdx.x] = y[ID];",
    )


@pytest.mark.parametrize("compiler", [pytest.param(name, marks=NEEDS[name]) for name in NEEDS])
def test_includes_defines_and_errors(tmp_path, compiler):
    folder = tmp_path / "größe dir"
    folder.mkdir()
    (folder / "value.cuh").write_text("__device__ int value() { return VALUE; }\n")
    source = tmp_path / "kern $(el) é.cu"
    text = "// größe\r\n#include <value.cuh>\r\n"
    text += "__global__ void k(int* y) {\r\n  *y = value();\r\n}\r\n"
    source.write_bytes(text.encode("utf-8-sig"))
    y = np.zeros(1, np.int32)
    run = gs.load_cuda(source, folder, defines={"VALUE": 42}, compiler=compiler)["k"][1, 1](y)
    assert (y[0], run.lines[4].text, run.lines[4].global_store_requests) == (42, "*y = value();", 1)
    with pytest.raises(gs.CompileError, match='"VALUE" is undefined') as caught:
        gs.load_cuda(source, [folder], compiler=compiler)
    assert (caught.value.file, caught.value.line) == (str(folder / "value.cuh"), 1)


@needs_nvcc
def test_cub():
    module, x = (
        gs.load_cuda(HERE / "cub.cu"),
        np.random.default_rng(0).integers(-999, 999, 512, np.int32),
    )
    ordered, sums = np.zeros_like(x), np.zeros_like(x)
    module["sort_and_scan"][1, 128](x, ordered, sums)
    assert (ordered == np.sort(x)).all()
    assert (sums == np.sort(x).cumsum()).all()
