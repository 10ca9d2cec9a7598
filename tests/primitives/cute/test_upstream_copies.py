"""Upstream's copies, run on the simulator: results, widths and the order of the accesses."""

import numpy as np
import pytest

import gpusim as gs
from primitives import cute
from tests.primitives.cute.upstream import cases, dtype, layout, offsets

SLACK = 32  # elements after a destination, where a stray write would show

# Upstream runs these, and touches elements that it should not.
REFUSED = {
    "copy-030": "one size",
    "copy-031": "one size",
    "copy-032": "one size",
    "copy-075": "would touch other elements",
    "copy-076": "would touch other elements",
    "copy-078": "would touch other elements",
    "copy-079": "would touch other elements",
}
# Upstream rejects these too.
REJECTED = {
    "copy-077": "would touch other elements",
    "copy-100": r"nest it as \(4, atoms\)",
    "copy-101": "takes 4 values",
    "copy-102": "equal ranks",
    "copy-103": "moves adjacent elements",
    "copy-106": "DefaultCopy has no instruction",
}


@gs.kernel
def one_thread(operation, src, dst, src_layout, dst_layout):
    operation(gs.Tensor(src, src_layout), gs.Tensor(dst, dst_layout))


def execute(case, operation):
    """The destination afterwards, what it should be by value, and the accesses in order."""
    reads, writes = layout(case["src"]), layout(case["dst"])
    src = (np.arange(reads.cosize + SLACK) % 250 + 1).astype(dtype(case["src_type"]))
    dst = np.zeros(writes.cosize + SLACK, dtype(case["dst_type"]))
    run = one_thread[1, 1](operation, src, dst, reads, writes, timing=False)
    flags = case.get("pred", [1])
    by_value = np.zeros_like(dst)
    for i, (read, write) in enumerate(zip(offsets(reads), offsets(writes), strict=True)):
        if flags[i * len(flags) // reads.size]:
            by_value[write] = src[read]
    loads, stores = (
        [each for each in run.program.instructions if each.op == op] for op in ("load", "store")
    )
    assert run.counters.global_store_requests == len(stores)
    return dst, by_value, list(zip(loads, stores, strict=True))


def operation_of(case):
    arguments = [case["pred"]] if "pred" in case else []
    if name := case.get("atom"):
        op = cute.DefaultCopy if name == "default" else cute.UniversalCopy(int(name[9:]))
        arguments.insert(0, cute.CopyAtom(op, dtype(case["src_type"])))
    options = {"bits": case["vec_bits"]} if "vec_bits" in case else {}
    return lambda src, dst: getattr(cute, case["op"])(*arguments, src, dst, **options)


def right_result(results):
    """3.0.0's where that compiles and is right, or else 4.7.0's, or else None."""
    for result in results:
        right = result.get("law_holds", True) and result.get("equals_elementwise", True)
        if result and "error" not in result and right:
            return result
    return None


@cases("copy")
def test_copy(case):
    if message := (REFUSED | REJECTED).get(case["id"]):
        assert case["id"] in REJECTED or case["expect"]["law_holds"] is False
        assert case["id"] in REFUSED or "error" in case["expect"]
        with pytest.raises(gs.CompileError, match=message):
            execute(case, operation_of(case))
        return
    dst, by_value, transfers = execute(case, operation_of(case))
    np.testing.assert_array_equal(dst, by_value)
    expected = right_result([case["expect"], case.get("newest", {})])
    if expected is None:  # Neither version compiles it: there is only the result to compare.
        assert case["id"] in ("copy-021", "copy-033")
        return
    assert dst[: case["dst_len"]].tolist() == expected["dst_after"]
    assert len(transfers) == expected["n_transfers"]
    assert all(8 * store.size == expected["transfer_bits"] for _, store in transfers)
    assert [[load.offset, store.offset] for load, store in transfers] == expected.get(
        "transfers", []
    )


@cases("max_common_vector")
def test_the_width_that_copy_picks(case):
    dst, by_value, transfers = execute(case, cute.copy)
    np.testing.assert_array_equal(dst, by_value)
    expected = right_result([case["expect"]["copy"], case.get("newest", {}).get("copy", {})])
    if expected is None:  # Runs of 3 in both: no version compiles it, and we go one at a time.
        assert case["src"] == {"shape": [2, 3], "stride": [3, 1]}
        expected = {"n_transfers": 6, "transfer_bits": 8 * dst.itemsize}
    widths = [8 * store.size for _, store in transfers]
    assert widths == [expected["transfer_bits"]] * expected["n_transfers"]
