import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backend_bases import MouseEvent

NOTEBOOK = Path(__file__).parent.parent / "examples" / "playground.ipynb"


@pytest.fixture
def notebook():
    names = {}
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    yield names
    plt.close("all")
    plt.switch_backend("agg")


def test_clicks_and_choices_move_the_boundary(notebook):
    canvas, regions = notebook["figure"].canvas, notebook["regions"]

    def picture():
        canvas.draw()
        return np.array(canvas.buffer_rgba())

    def share_changed(change):
        before = picture()
        change()
        return (picture() != before).any(axis=2).mean()

    def click():
        notebook["label"].value = "B"
        MouseEvent("button_press_event", canvas, *regions.transData.transform((1, 3)), 1)._process()

    assert share_changed(click) > 0.05
    assert notebook["points"][-1] == (pytest.approx(1, abs=0.05), pytest.approx(3, abs=0.05), "B")
    for name in list(notebook["MAPS"])[1:]:
        assert share_changed(lambda name=name: setattr(notebook["choice"], "value", name)) > 0.05
    assert share_changed(notebook["undo"].click) > 0.05
    assert len(notebook["points"]) == 4
