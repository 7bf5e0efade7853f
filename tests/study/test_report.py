import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import qkern

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = '=$\\bad$"{{ 7 * 7 }}'
WIDTHS = (1280, 360)
# The page forbids scripts, so it is measured from outside, in a frame of each width.
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    headline: page.querySelector("h1").getBoundingClientRect().bottom,
    images: [...page.images].map(image => image.naturalWidth),
    dots: [...page.querySelectorAll(".dot")].map(dot => dot.getBoundingClientRect().left),
    text: page.body.innerText,
  })))</script>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=[MARKUP, FORMULA])
    y = np.where(X[MARKUP] > 0, MARKUP, FORMULA)
    result = qkern.compare(X.assign(**{"w" * 200: 1}), y, budget=0.3)
    result.to_html(path := tmp_path_factory.mktemp("report") / "r.html", title=f"{MARKUP}.csv")
    return result, path.read_text("utf-8")


def test_the_page_is_whole_and_users_text_stays_text(report):
    result, page = report
    assert MARKUP not in page
    assert html.escape(MARKUP) in page
    assert "<script" not in page
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="([^"]*)', page))
    assert page.index(result.headline) < page.index("<table")


def test_in_chromium_at_desktop_and_phone_widths(report, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    result, page = report
    frames = (
        f'<iframe width={w} height=700 srcdoc="{html.escape(page)}"></iframe>' for w in WIDTHS
    )
    harness = tmp_path / "harness.html"
    harness.write_text(f"<!DOCTYPE html><meta charset=utf-8>{MEASURE}{''.join(frames)}", "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", harness.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    views = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert len(views) == len(WIDTHS)
    for view in views:
        assert view["overflow"] == 0
        assert view["headline"] < 300
        assert len(view["images"]) >= 3
        assert all(view["images"])
        assert view["dots"] == sorted(view["dots"], reverse=True)
        assert view["dots"][0] > view["dots"][-1] + 50
        assert MARKUP in view["text"]
        assert all(model.name in view["text"] for model in result.models)
