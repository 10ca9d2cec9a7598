"""A card's readings as a file, and its figures as a machine file."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from gpusim.errors import MachineError

_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Readings:
    card: str
    source: str
    reported: dict[str, int]  # figures that the driver gives, by their dotted keys
    cycles: dict[str, int]  # by microbenchmark

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> Readings:
        try:
            if path.stat().st_size > _MOST_BYTES:
                raise ValueError("it is over 1 MiB")
            readings = Readings(**json.loads(path.read_text(encoding="utf-8")))
            numbers = [*readings.reported.values(), *readings.cycles.values()]
            if not all(type(number) is int and number >= 0 for number in numbers):
                raise ValueError("its figures must be whole numbers")
            if not (readings.card + readings.source).isprintable():
                raise ValueError("its card and source must each be one line of text")
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise MachineError(f"{path} holds no readings of gpusim calibrate: {error}") from None
        return readings


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def new_file(name: str, base: str, readings: Readings) -> str:
    """A machine file that has no figures of its own yet."""
    note = f"Cycles rest on microbenchmarks of an {readings.card}, and on {base}'s structure."
    texts = {"base": base, "name": name, "description": readings.card, "timing_note": note}
    return "format = 1\n" + "".join(f"{key} = {_quoted(text)}\n" for key, text in texts.items())


def _with_line(text: str, dotted: str, value: str) -> str:
    text = text.removesuffix("\n") + "\n"
    table, _, key = dotted.rpartition(".")
    heading = f"[{table}]\n" if table else ""
    if heading not in text:
        text += f"\n{heading}"
    start = text.index(heading) + len(heading)
    following = re.search(r"^\n*\[", text[start:], re.MULTILINE)
    end = start + following.start() if following else len(text)
    line = f"{key} = {value}\n"
    body, found = re.subn(rf"^{key} = .*\n", lambda _: line, text[start:end], flags=re.MULTILINE)
    return text[:start] + (body if found else body + line) + text[end:]


def with_measured(text: str, figures: Mapping[str, float], readings: Readings) -> str:
    """A machine file's text with these figures set. Each key of it must be on a line of its own."""
    sources = {
        "device": f"What an {readings.card} reports of itself",
        "calibrate": f"gpusim calibrate: {readings.source}",
    }
    for name, source in sources.items():
        text = _with_line(text, f"sources.{name}", _quoted(source))
    for key, value in figures.items():
        source = "device" if key in readings.reported else "calibrate"
        text = _with_line(text, key, f'{{ value = {value}, measured = "{source}" }}')
    return text
