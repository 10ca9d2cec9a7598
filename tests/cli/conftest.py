import io
import sys

import pytest

from gpusim.cli import main


@pytest.fixture
def gpusim(monkeypatch, capsys):
    """Runs the command, and gives its exit status, output and errors."""

    def call(*args, typed=""):
        monkeypatch.setattr(sys, "argv", ["gpusim", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as leaving:
            main()
        return leaving.value.code, *capsys.readouterr()

    return call
