"""A cycle-level GPU simulator and reference model. Use it as `import gpusim as gs`."""

from gpusim import testing
from gpusim.driver.counters import Counters
from gpusim.errors import (
    CompileError,
    DeviceError,
    Error,
    Finding,
    KernelError,
    LaunchError,
    MachineError,
    NoDeviceError,
    TraceError,
)
from gpusim.foreign import from_numba, load_cuda, load_ptx, simulated_numba
from gpusim.lang import amd, nvidia
from gpusim.lang.allocation import registers, shared
from gpusim.lang.bits import byte_perm, pack, unpack
from gpusim.lang.device_code import device
from gpusim.lang.functions import fma, rsqrt, select
from gpusim.lang.ids import (
    block_dim,
    block_idx,
    grid_dim,
    lane_id,
    machine,
    thread_idx,
    warp_id,
    warp_size,
)
from gpusim.lang.lanes import all_lanes as all
from gpusim.lang.lanes import any_lane as any
from gpusim.lang.lanes import ballot, shuffle, shuffle_down, shuffle_up, shuffle_xor
from gpusim.lang.loops import loop, unroll
from gpusim.lang.ordering import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_store,
    atomic_sub,
    atomic_xor,
    barrier,
    fence,
    sync_warp,
)
from gpusim.lang.scalar import Scalar
from gpusim.lang.tensor import Tensor
from gpusim.lang.trace import Const
from gpusim.launch.kernel import Kernel
from gpusim.launch.run import Run
from gpusim.launch.traced import kernel
from gpusim.layout import Layout, Swizzle, SwizzledLayout, dynamic
from gpusim.machines import Machine, load_machine
from gpusim.tools.advise import Advice, advise
from gpusim.tools.crosscheck import crosscheck
from gpusim.tools.sweep import Sweep, sweep
from gpusim.trace.files import load_trace
from gpusim.trace.trace import Trace

__all__ = [
    "Advice",
    "CompileError",
    "Const",
    "Counters",
    "DeviceError",
    "Error",
    "Finding",
    "Kernel",
    "KernelError",
    "LaunchError",
    "Layout",
    "Machine",
    "MachineError",
    "NoDeviceError",
    "Run",
    "Scalar",
    "Sweep",
    "Swizzle",
    "SwizzledLayout",
    "Tensor",
    "Trace",
    "TraceError",
    "advise",
    "all",
    "amd",
    "any",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_load",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_store",
    "atomic_sub",
    "atomic_xor",
    "ballot",
    "barrier",
    "block_dim",
    "block_idx",
    "byte_perm",
    "crosscheck",
    "device",
    "dynamic",
    "fence",
    "fma",
    "from_numba",
    "grid_dim",
    "kernel",
    "lane_id",
    "load_cuda",
    "load_machine",
    "load_ptx",
    "load_trace",
    "loop",
    "machine",
    "nvidia",
    "pack",
    "registers",
    "rsqrt",
    "select",
    "shared",
    "shuffle",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "simulated_numba",
    "sweep",
    "sync_warp",
    "testing",
    "thread_idx",
    "unpack",
    "unroll",
    "warp_id",
    "warp_size",
]
