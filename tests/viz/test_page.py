"""The report, in headless Chromium."""

import os
import runpy
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import gpusim as gs
import viz
from tests.trace.kernels import entry

HOSTILE = (
    """</td><script>document.title = 1</script><img src=x onerror="document.title = 2"> $_{$ &lt;"""
)
SCRIPT = f"""\
import numpy as np
import gpusim as gs

@gs.kernel
def größe(x):
    x[2 * gs.thread_idx.x] = 1  # {HOSTILE}
    assert gs.thread_idx.x < 5, "<b>no</b>"

try:
    größe[1, 32](np.zeros(64, np.float32))
except gs.KernelError as error:
    run = error.run
"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def show(browser, run, path):
    viz.report(run, path)
    browser.get(path.as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")


def test_costs_and_each_lines_plots(browser, tmp_path):
    show(browser, entry("transpose", rows=64, columns=64), tmp_path / "report.html")
    assert "3,968\nbank conflicts" in browser.find_element(By.ID, "totals").text
    row = browser.find_element(By.XPATH, "//td[@class='waste']/..")
    assert "4,096 32x" in row.text
    assert row.text.endswith("dst[x + ty + j, y + tx] = tile[tx, ty + j]")
    details = browser.find_elements(By.TAG_NAME, "details")
    images = [each.find_element(By.TAG_NAME, "img") for each in details]
    assert [image.is_displayed() for image in images] == [False, False, False, True]
    assert details[3].text == "32-way bank conflict: lanes 0-31 meet in bank 0"
    details[0].find_element(By.TAG_NAME, "summary").click()
    assert images[0].is_displayed()
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_a_finding_and_hostile_text(browser, tmp_path):
    script = tmp_path / "<i>&.py"
    script.write_text(SCRIPT, encoding="utf-8")
    show(browser, runpy.run_path(str(script))["run"], tmp_path / "report.html")
    assert browser.title == "größe on h100"
    assert browser.find_elements(By.CSS_SELECTOR, "script, i, p b") == []
    assert browser.find_element(By.ID, "f0-L6").text.endswith(HOSTILE)
    finding = browser.find_element(By.CLASS_NAME, "finding")
    assert finding.text.startswith("<i>&.py:7 assertion: in thread 5")
    assert finding.text.endswith("<b>no</b>")
    finding.find_element(By.TAG_NAME, "a").click()
    assert "assert gs.thread_idx.x < 5" in browser.find_element(By.CSS_SELECTOR, ":target").text


def test_a_race_is_listed_once_and_marked_at_both_lines(browser, tmp_path):
    @gs.kernel
    def unordered(x):
        t, tile = gs.thread_idx.x, gs.shared(64, x.dtype)
        tile[t] = x[t]
        x[t] = tile[63 - t]

    with pytest.raises(gs.KernelError) as caught:
        unordered[1, 64](np.arange(64))
    show(browser, caught.value.run, tmp_path / "report.html")
    assert len(browser.find_elements(By.CSS_SELECTOR, ".finding")) == 3
    assert len(browser.find_elements(By.CSS_SELECTOR, "table .finding")) == 2
