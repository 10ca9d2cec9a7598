"""What the card gave for a launch, and recordings of that."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.cuda.launches import DeviceRun
from gpusim.errors import LaunchError
from gpusim.tools.digests import bits_of, digest
from gpusim.trace.header import DTYPES

FORMAT = 1
_SAMPLES = 96
_DAMAGE = (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Values:
    """An output on the card. `kept` is every `step`th of its elements, or none of them."""

    size: int
    digest: str
    kept: NDArray[Any]
    step: int = 1

    @classmethod
    def of(cls, array: NDArray[Any]) -> Values:
        return cls(array.size, digest(array), bits_of(array).view(array.dtype))

    def thinned(self, most_bytes: int, needs_sample: bool) -> Values:
        """A hash is enough to compare bits, and a tolerance needs some of the numbers."""
        if self.kept.nbytes <= most_bytes or self.step > 1:
            return self
        step = -(-self.size // _SAMPLES) | 1  # odd, so as to visit every lane
        return replace(self, kept=self.kept[::step][: _SAMPLES * needs_sample].copy(), step=step)


@dataclass(frozen=True)
class Reading:
    """`source` is a catalog entry's name and parameters, or empty for a launch from a script."""

    kernel: str
    machine: str
    inputs: str  # their digest
    outputs: tuple[Values, ...]
    device: DeviceRun
    counters: dict[str, int] = field(default_factory=dict)
    source: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recording:
    card: str
    versions: dict[str, str]
    readings: Sequence[Reading]


def _values_data(values: Values) -> dict[str, Any]:
    data = {"dtype": values.kept.dtype.name, "size": values.size, "sha256": values.digest}
    if values.kept.size:
        data |= {"step": values.step, "values": base64.b64encode(values.kept.tobytes()).decode()}
    return data


def _reading_data(reading: Reading) -> dict[str, Any]:
    data = reading.source | {"kernel": reading.kernel, "machine": reading.machine}
    data |= {"inputs": reading.inputs, "outputs": list(map(_values_data, reading.outputs))}
    if reading.device.emulated:
        return data | {"emulated": True}
    data["microseconds"] = round(reading.device.microseconds, 2)
    return data | ({"counters": reading.counters} if reading.counters else {})


def save(recording: Recording, file: Path) -> None:
    """As JSON, with a line for each launch."""
    head = {"format": FORMAT, "card": recording.card, "versions": recording.versions}
    lines = [json.dumps(_reading_data(r), separators=(",", ":")) for r in recording.readings]
    text = json.dumps(head).removesuffix("}") + ', "launches": [\n' + ",\n".join(lines) + "\n]}\n"
    try:
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise LaunchError(f"the recording cannot be written to {file}: {error.strerror}") from None


def _values(data: dict[str, Any]) -> Values:
    kept = np.frombuffer(base64.b64decode(data.get("values", "")), DTYPES[data["dtype"]])
    size, step = int(data["size"]), int(data.get("step", 1))
    if step < 1 or kept.size not in (0, -(-size // step)):
        raise ValueError(f"{kept.size:,} values are not one in {step:,} of {size:,}")
    return Values(size, str(data["sha256"]), kept, step)


def _reading(data: dict[str, Any], card: str) -> Reading:
    source = {}
    if "entry" in data:
        source = {"entry": str(data["entry"]), "settings": dict(data["settings"])}
    return Reading(
        str(data["kernel"]),
        str(data["machine"]),
        str(data["inputs"]),
        tuple(map(_values, data["outputs"])),
        DeviceRun(card, float(data.get("microseconds", 0)), bool(data.get("emulated"))),
        {name: int(count) for name, count in data.get("counters", {}).items()},
        source,
    )


def load(file: Path) -> Recording:
    try:
        data = json.loads(file.read_text(encoding="utf-8"))
        if data["format"] != FORMAT:
            raise LaunchError(
                f"{file} is a recording of format {data['format']!r}, and this gpusim reads "
                f"{FORMAT}; record it again"
            )
        card, versions = str(data["card"]), {k: str(v) for k, v in data["versions"].items()}
        return Recording(card, versions, [_reading(each, card) for each in data["launches"]])
    except OSError as error:
        raise LaunchError(f"the recording {file} cannot be read: {error.strerror}") from None
    except _DAMAGE as error:
        raise LaunchError(
            f"{file} is not a recording from gpusim crosscheck --save: "
            f"{type(error).__name__}: {error}"
        ) from None
