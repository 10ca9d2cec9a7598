import pytest

import gpusim as gs


@pytest.fixture(params=["h100", "mi300x"])
def machine(request):
    return gs.load_machine(request.param)
