import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile
from tests.primitives.ck.support import MACHINE_OF, for_each, results


@gs.kernel
def exchange(function, values, amount):
    values[gs.thread_idx.x] = function(values[gs.thread_idx.x], amount)


@for_each(results("warp_shuffle", "ck_tile"))
def test_matches_upstream(case):
    values = np.arange(2 * case["wave_size"], dtype=np.int32)
    function, machine = getattr(ck_tile, case["function"]), MACHINE_OF[case["wave_size"]]
    exchange[1, len(values)](function, values, case["delta"], machine=machine)
    assert values.tolist() == case["source_thread"]


@pytest.mark.parametrize("lanes", MACHINE_OF)
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_only_warp_shuffle_takes_other_sizes(lanes, dtype):
    values, machine = np.arange(lanes).astype(dtype), MACHINE_OF[lanes]
    exchange[1, lanes](ck_tile.warp_shuffle, values, lanes + 5, machine=machine)
    assert (values == 5).all()
    with pytest.raises(gs.CompileError, match=f"move 4 bytes, but {values.dtype} has"):
        exchange[1, lanes](ck_tile.warp_shuffle_down, values, 1, machine=machine)
