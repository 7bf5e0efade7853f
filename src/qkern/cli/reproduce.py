"""`qkern reproduce`."""

import importlib
from pathlib import Path
from typing import Literal

from qkern.cli.terminal import say


def run(
    paper: Literal["havlicek", "shao"], /, *, out: Path | None = None, quick: bool = False
) -> None:
    """Rerun a paper's experiments, and show its tables and figures beside ours.

    Parameters
    ----------
    paper
        Havlicek et al. on quantum feature spaces, or Shao on quantum RBF networks.
    out
        The folder for the images. By default it is named after the paper.
    quick
        Run smaller experiments.
    """
    folder = out or Path(f"{paper}-figures")
    folder.mkdir(parents=True, exist_ok=True)
    say(importlib.import_module(f"qkern.papers.{paper}").reproduce(folder, quick=quick))
