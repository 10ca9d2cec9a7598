"""A numba.cuda program as it would be written for a GPU. It knows nothing of gpusim."""

import numpy as np
from numba import cuda, float32

assert cuda.is_available()


@cuda.jit("float32(float32)", device=True)
def square(x):
    return x * x


@cuda.jit("void(float32[::1], float32[::1])")
def sum_squares(x, total):
    value = float32(0)
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        value += square(x[i])
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_down_sync(0xFFFFFFFF, value, distance)
    if cuda.laneid == 0:
        cuda.atomic.add(total, 0, value)


@cuda.jit
def add_one(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += 1


def test_a_reduction_on_a_stream():
    stream, start, end = cuda.stream(), cuda.event(), cuda.event()
    x = cuda.to_device(np.arange(100, dtype=np.float32), stream=stream)
    total = cuda.device_array(1, np.float32)
    total.copy_to_device(np.zeros(1, np.float32))
    start.record(stream)
    sum_squares[2, 32, stream](x, total)
    end.record(stream)
    stream.synchronize()
    cuda.synchronize()
    assert total.copy_to_host(stream=stream)[0] == 328350
    assert 0.001 < cuda.event_elapsed_time(start, end) < 0.01


def test_every_kind_of_array():
    host, managed, device = np.zeros(6), cuda.managed_array(6), cuda.to_device(np.zeros(6))
    pinned = cuda.pinned_array(6)
    managed[:] = pinned[:] = 0
    for array in (host, managed, pinned, device[1::2]):
        add_one.forall(array.size)(array)
    add_one[1, 6](cuda.In(host))
    assert host.tolist() == managed.tolist() == pinned.tolist() == [1] * 6
    assert device.copy_to_host().tolist() == [0, 1] * 3


if __name__ == "__main__":
    test_a_reduction_on_a_stream()
    test_every_kind_of_array()
    print("done on", cuda.get_current_device().name)
