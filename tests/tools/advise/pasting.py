"""Doing what the advice says, as a user would: in the text of the source."""

import runpy
from dataclasses import replace
from pathlib import Path


def pasted(source, edits):
    """`edits` are dicts, as in the JSON."""
    for edit in edits:
        assert source.count(edit["old"] + "\n") == 1, edit["old"]
        source = source.replace(edit["old"] + "\n", edit["new"] + "\n")
    return source


def edited_case(case, edits, folder):
    """A catalog case whose kernel comes from an edited copy of its module."""
    from primitives import catalog

    copy, entries = Path(folder, "edited.py"), dict(catalog.ENTRIES)
    source = Path(case.kernel.file).read_text(encoding="utf-8")
    copy.write_text(pasted(source, edits), encoding="utf-8")
    try:
        return replace(case, kernel=runpy.run_path(str(copy))[case.kernel.name])
    finally:
        catalog.ENTRIES.update(entries)
