"""Both experiments of Havlíček et al., Nature 567, 209 (2019)."""

from pathlib import Path

from qkern._utils.remarks import collecting
from qkern.papers.havlicek import experiments, figures, tables
from qkern.papers.output import save_figures


@collecting()  # the grids of the figures reach past the training rows
def reproduce(out: Path, quick: bool = False) -> str:
    """Run the experiments, write their figures into the folder `out`, and return Markdown tables.

    The paper's points are not shipped, so each data set is drawn anew by its recipe. `quick` uses
    one set in place of three, and fewer test rows.
    """
    results = experiments.Results(n_sets=1 if quick else 3, n_test=100 if quick else 400)
    drawn = {
        "success-by-depth.png": figures.success_by_depth(results),
        "cost-curves.png": figures.cost_curves(results),
        "kernel-matrices.png": figures.kernel_matrices(results),
        "decision-regions.png": figures.decision_regions(results, resolution=60 if quick else 150),
    }
    return f"{tables.markdown(results)}\n\n{save_figures(drawn, out)}"
