"""Runs tests that ship inside numba-cuda on the simulator, from the installed package.

    python -m tests.foreign.upstream_numba [MODULE...] [PYTEST OPTIONS]

This file is also the plugin that gives them the one fixture that the package leaves out.
"""

import sys

import pytest

import gpusim as gs

MODULES = ("warp_ops", "sm", "sm_creation", "sync", "atomics", "intrinsics")
INSPECT_LINKED_CODE = {f"test_h{name}_ptx" for name in ("abs", "add", "fma", "mul", "neg", "sub")}
TRUE_FINDINGS = {
    "test_useful_syncwarp": "lane 0 writes ary[0] while the other lanes read it",
    **dict.fromkeys(
        (
            "test_issue_2393",
            "test_global_constants",
            "test_global_build_tuple",
            "test_global_constant_tuple",
        ),
        "copies shared memory that nothing has written",
    ),
}


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    request.cls._dump_failed_filechecks = False


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.name not in INSPECT_LINKED_CODE]
    for item in items:
        if item.name in TRUE_FINDINGS:
            reason = TRUE_FINDINGS[item.name]
            item.add_marker(pytest.mark.xfail(raises=gs.KernelError, reason=reason, strict=True))


def arguments(modules):
    names = [f"numba.cuda.tests.cudapy.test_{module}" for module in modules]
    plugins = ["-p", "tests.foreign.upstream_numba", "-p", "no:cacheprovider"]
    return ["--gpusim", *plugins, "--pyargs", *names]


if __name__ == "__main__":
    given = sys.argv[1:]
    count = next((i for i, word in enumerate(given) if word.startswith("-")), len(given))
    sys.exit(pytest.main([*arguments(given[:count] or MODULES), *given[count:]]))
