"""The manual's examples run, and its links lead somewhere."""

import re
import runpy

import pytest

import gpusim as gs
from primitives import catalog, ck, ck_tile, cute
from tests.support import ROOT

PLAIN_KERNELS = {"vector_copy", "transpose", "block_sum"}
PAGES = [ROOT / "README.md", ROOT / "traces" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_one_after_another(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)), encoding="utf-8")
    assert runpy.run_path(str(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(
        r"\]\((?!https?:)([\w./-]+\.\w+|[\w./-]+/)[)#]", page.read_text(encoding="utf-8")
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_gallery_names_only_what_exists_and_every_primitives_entry():
    page = (ROOT / "docs" / "primitives.md").read_text(encoding="utf-8")
    assert set(re.findall(r"gpusim run (\w+)", page)) <= catalog.ENTRIES.keys()
    assert catalog.ENTRIES.keys() - set(re.findall(r"(\w+)[` ]", page)) <= PLAIN_KERNELS
    modules = {"gs": gs, "cute": cute, "ck": ck, "ck_tile": ck_tile}
    names = re.findall(r"`@?(gs|cute|ck|ck_tile)\.(\w+)", page)
    assert [name for module, name in names if not hasattr(modules[module], name)] == []
