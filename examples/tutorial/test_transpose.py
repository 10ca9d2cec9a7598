import numpy as np
from transpose import transpose


def test_transpose(golden):
    a = np.arange(128 * 128, dtype=np.float32).reshape(128, 128)
    b = np.zeros_like(a)
    run = transpose[(2, 2), 256](a, b, machine="mi300x")
    assert (b == a.T).all()
    golden(run, b=b)
