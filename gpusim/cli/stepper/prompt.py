"""The stepper without a screen: a command on each line of input."""

from __future__ import annotations

import sys

from gpusim.cli.stepper.session import Session
from gpusim.errors import printable


def converse(session: Session) -> None:
    """Commands are echoed, so that the output reads as a transcript."""
    print(printable(session.greeting), flush=True)
    for line in sys.stdin:
        print(printable(f"(gpusim) {line.strip()}"))
        if answer := session.execute(line):
            print(answer)
        sys.stdout.flush()
        if session.finished:
            break
