import html
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import Bunch

import qkern
from qkern import plot
from qkern._utils import progress
from qkern.comparison.across import across
from qkern.comparison.report.latex_text import escaped
from qkern.evaluation.intervals import Interval
from qkern.tables.notes import OrderedFolds

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = '=$\\bad$"{{ 7 * 7 }}'
SPECIAL = "[my_model] & 5% #1 $x$ \\ {a} ~ ^ < > | R²"
WIDTHS = (1280, 360)
# The page forbids scripts, so it is measured from outside, in a frame of each width.
MEASURE = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    headline: page.querySelector("h1").getBoundingClientRect().bottom,
    images: [...page.images].map(image => image.naturalWidth),
    dots: [...page.querySelectorAll(".dot")].map(dot => dot.getBoundingClientRect().left),
    ticks: [...page.querySelectorAll(".axis span")].map(tick => tick.getBoundingClientRect())
      .map(box => [box.left, box.right]),
    text: page.body.innerText,
  })))</script>"""


@pytest.fixture(scope="module")
def result():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=[MARKUP, FORMULA])
    y = np.where(X[MARKUP] > 0, MARKUP, FORMULA)
    models = {SPECIAL: KNeighborsClassifier(1)}
    return qkern.compare(X.assign(**{"w" * 200: 1}), y, models=models, budget=0.3)


@pytest.fixture(scope="module")
def in_thousands(result):
    """As for an error in the target's units, on a test set, with a leak and a matrix ahead."""

    def scaled(scores):
        return {key: 20_000 * (scores[key] - 1) for key in ("score", "low", "high")}

    return replace(
        result,
        metric="neg_mean_absolute_error",
        unit=10_000.0,
        margin=100.0,
        gap=Interval(-1500.0, -2500.0, -500.0),
        verdict="classical",
        models=[Bunch(**model | scaled(model)) for model in result.models],
        learning_curve=result.learning_curve.assign(**scaled(result.learning_curve)),
        has_test_set=True,
        remarks=result.remarks._replace(leaks=[f"{MARKUP} restates the target."]),
        best=replace(result.best, name="The runner-up"),
    )


@pytest.fixture(scope="module")
def several(result, in_thousands):
    return across({MARKUP: result, SPECIAL: in_thousands, "w" * 200: result})


@pytest.fixture(scope="module")
def pages(result, in_thousands, several, tmp_path_factory):
    path, texts = tmp_path_factory.mktemp("report") / "r.html", []
    for each in (result, in_thousands, several):
        each.to_html(path, title=f"{MARKUP}.csv")
        texts.append(path.read_text("utf-8"))
    return texts


def figure_texts(page):
    uris = re.findall('src="data:image/svg\\+xml,([^"]*)', page)
    assert len(uris) == page.count("<img ")
    return [" ".join(ElementTree.fromstring(unquote(uri)).itertext()) for uri in uris]


def test_the_pages_are_whole_and_users_text_stays_text(pages):
    for page in pages:
        assert MARKUP not in page
        assert html.escape(MARKUP) in page
        assert "<script" not in page
        links = re.findall('(?:src|srcset|href)="([^"]*)', page)
        assert all(link.startswith("data:") for link in links)
        assert len(page) < 200_000
    assert FORMULA in " ".join(figure_texts(pages[0]))
    assert MARKUP[:8] in figure_texts(pages[2])[0]


def test_the_page_shows_what_the_result_has(result, in_thousands, several, pages):
    plain, tested, forest = map(html.unescape, pages)
    summary = tested[: tested.index("</header>")]
    for text in (in_thousands.headline, *in_thousands.leaks, in_thousands.evidence()):
        assert text in summary
    for text in (*result.folds, result.on_entanglement(), result.on_learning(), result.to_latex()):
        assert text in plain
    assert f"scikit-learn {result.versions['scikit-learn']}" in plain
    assert "training-error term" in plain
    assert "<b>The runner-up</b>" in tested
    for text in (several.headline, several.evidence(), *in_thousands.leaks, several.to_latex()):
        assert text in forest


def test_the_method_is_that_of_the_run(pages):
    for phrase in ("Nadeau", "40 rows held out in"):
        assert phrase in pages[0]
        assert phrase not in pages[1]
    assert "a test set of 40 rows" in pages[1]


def test_the_learning_curve_is_of_the_two_leaders(in_thousands):
    ax, curve = plot.learning_curve(in_thousands, Figure().subplots()), in_thousands.learning_curve
    for line, side in zip(ax.lines, ("quantum", "classical"), strict=True):
        points = curve[curve.model == in_thousands.leader(side).name]
        assert len(points) == 3
        np.testing.assert_allclose(line.get_xydata(), points[["n_train", "score"]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b & 5% #1 $ {c}", r"a\_b \& 5\% \#1 \$ \{c\}"),
        ("\\~^<>|", r"\textbackslash{}\textasciitilde{}\textasciicircum{}$<$$>$$|$"),
        ("[R²]\n\n*", r"{[}R\textsuperscript{2}{]} {*}"),
        ("é λ 身 -1 a--b", r"\'{e} $\lambda$ {[}U+8EAB{]} $-$1 a-{}-b"),
    ],
)
def test_latex_escapes(text, expected):
    assert escaped(text) == expected


def test_latex_tables(in_thousands, several, tmp_path):
    for each, n_rows, n_columns in ((in_thousands, len(in_thousands.models), 4), (several, 3, 6)):
        table = each.to_latex(tmp_path / "t.tex")
        assert table == (tmp_path / "t.tex").read_text("ascii") == each.to_latex()
        assert escaped(each.headline) in table
        assert escaped(each.evidence()) in table
        rows = [line for line in table.splitlines() if line.endswith(r"\\")]
        assert [len(re.split(r"(?<!\\)&", row)) for row in rows] == [n_columns] * (n_rows + 1)
    assert r"$-1{,}500$ $[-2{,}500,\ -500]$" in several.to_latex()


def test_a_latex_caption_leaves_out_advice_on_settings(result):
    folds = [OrderedFolds("time (in days)", False, False, is_asked=False, gap=0)]
    assert "makes them random" in str(folds[0])
    latex_table = replace(result, remarks=result.remarks._replace(folds=folds)).to_latex()
    assert "time (in days)" in latex_table
    assert "than it trains on. " in latex_table
    assert "makes them random" not in latex_table


def test_a_notebook_gets_no_style_sheet_and_no_colours(result, several):
    for each in (result, several):
        output = each._repr_html_()
        assert each.headline in output
        assert html.escape(SPECIAL) in output
        assert not re.search("<style|<script|<img|color:|background", output)


def test_progress_in_a_notebook_reuses_one_output_and_empties_it(monkeypatch):
    ipython = pytest.importorskip("IPython.display")
    shown, shell = [], SimpleNamespace(kernel=None, execution_count=1)
    output = SimpleNamespace(update=lambda data, raw: shown.append(data["text/html"]))
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    monkeypatch.setattr(ipython, "display", display := Mock(return_value=output))
    monkeypatch.setattr(progress, "_outputs", {})
    monkeypatch.setattr(progress, "_DELAY_SECONDS", -1)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 1000)
    for label in ("<First>", "Second"):
        with progress.progress(label, 100) as advance, ThreadPoolExecutor(2) as threads:
            list(threads.map(advance, [1] * 100))
        advance()  # from a thread that outlives the work
    assert display.call_count == 1
    assert [text.partition(" ")[0] for text in shown] == ["&lt;First&gt;", "", "Second", ""]


def test_in_chromium_at_desktop_and_phone_widths(result, pages, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    frames = (
        f'<iframe width={w} height=700 srcdoc="{html.escape(page)}"></iframe>'
        for page in pages
        for w in WIDTHS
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
    assert len(views) == len(pages) * len(WIDTHS)
    for view in views:
        assert view["overflow"] == 0
        assert view["headline"] < 300
        assert view["images"]
        assert all(view["images"])
        assert MARKUP in view["text"]
    for view in views[: -len(WIDTHS)]:
        assert len(view["images"]) >= 5
        assert view["dots"] == sorted(view["dots"], reverse=True)
        assert view["dots"][0] > view["dots"][-1] + 50
        assert all(right < left for (_, right), (left, _) in pairwise(view["ticks"]))
        assert all(model.name in view["text"] for model in result.models)
