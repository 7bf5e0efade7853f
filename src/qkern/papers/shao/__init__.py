"""The experiments of Shao, "Data classification by quantum radial basis function networks"."""

from pathlib import Path

from qkern._utils.remarks import collecting
from qkern.papers.output import save_figures
from qkern.papers.shao import figures, table


@collecting()  # the grids of the figures reach past the training rows
def reproduce(out: Path, quick: bool = False) -> str:
    """Write figures 5, 6 and 7 into the folder `out`, and return Table I as Markdown.

    `quick` has a quarter of the rows, and fewer repeats.
    """
    shrink = 4 if quick else 1
    most_rows = 1024 // shrink
    text = table.markdown(shrink)
    drawn = {
        "figure-5-regions.png": figures.regions(most_rows, resolution=80 if quick else 250),
        "figure-6-sample-size.png": figures.sample_size(most_rows, repeats=2 if quick else 10),
        "figure-7-svm.png": figures.boundaries(),
    }
    return f"{text}\n\n{save_figures(drawn, out)}"
