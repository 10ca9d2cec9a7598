"""`gpusim calibrate`: from a card, or its saved readings, to a machine file."""

from __future__ import annotations

import tempfile
from pathlib import Path

from gpusim.cli.output import remark, require_writable
from gpusim.errors import LaunchError, MachineError
from gpusim.machines import load_machine
from gpusim.tools.calibrate import BASE, figures_for, files
from gpusim.tools.calibrate.card import read_card


def _check_paths(output: Path, save: Path | None, update: bool) -> None:
    """Before the minutes that measuring takes."""
    require_writable(output, save)
    if save and save.resolve() == output.resolve():
        raise LaunchError(f"the readings and the machine cannot both go to {output}")
    if update:
        load_machine(output)
    elif output.exists():
        raise LaunchError(f"{output} exists: remove it, or pass --update to change its figures")


def write_machine(output: Path, save: Path | None, saved: Path | None, update: bool) -> None:
    _check_paths(output, save, update)
    readings = files.Readings.load(saved) if saved else read_card(load_machine(BASE))
    if save:
        readings.save(save)
    remark(f"Fitting the model to {len(readings.cycles)} readings of an {readings.card} ...")
    figures = figures_for(readings)
    text = output.read_text("utf-8-sig") if update else files.new_file(output.stem, BASE, readings)
    text = files.with_measured(text, figures, readings)
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, output.name)
        trial.write_text(text, "utf-8")
        try:
            load_machine(trial)
        except MachineError as error:
            cause = str(error).removeprefix(f"{trial}: ")
            raise MachineError(
                f"{output} was not written, as it would be invalid: {cause}"
            ) from None
    output.write_text(text, "utf-8")
    for key, value in figures.items():
        print(f"{key:40}{value:>14,}")
    remark(f"Wrote {output}. Pass it as machine= or --machine.")
