"""The pytest plugin.

It is installed as the module `pytest_gpusim`, so that loading it imports none of gpusim. After
editing this file, install the package again.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gpusim.testing import Golden


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("gpusim").addoption(
        "--update-golden", action="store_true", help="Rewrite the files of the golden fixture."
    )
    parser.getgroup("gpusim").addoption(
        "--gpusim", action="store_true", help="Run numba.cuda's kernels on the simulator."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already compile kernels, or ask whether there is a GPU."""
    if early_config.known_args_namespace.gpusim:
        from gpusim import simulated_numba

        stack = ExitStack()
        stack.enter_context(simulated_numba())
        early_config.add_cleanup(stack.close)


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> Iterator[Golden]:
    """`golden(run, **arrays)` compares a launch with golden/MODULE/TEST.MACHINE.json."""
    from gpusim.testing import Golden

    classes = [node.name for node in request.node.listchain() if isinstance(node, pytest.Class)]
    pin = Golden(
        request.path.parent / "golden" / request.path.stem,
        ".".join([*classes, request.node.name]),
        request.config.getoption("--update-golden"),
    )
    with pin.recording():
        yield pin
