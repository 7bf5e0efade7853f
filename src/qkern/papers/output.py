"""The Markdown tables and the image files of a reproduction."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from qkern._utils.files import atomic_write


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose first column is aligned left, and the others right."""
    alignments = ["---"] + ["---:"] * (len(header) - 1)
    lines = [header, alignments, *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def save_figures(figures: dict[str, Figure], out: Path) -> str:
    """Write each into the folder `out`, under its name, and return a line that lists the files."""
    Path(out).mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        with atomic_write(Path(out, name)) as file:
            figure.savefig(file, format="png", dpi=130)
    return f"Figures: {', '.join(str(Path(out, name)) for name in figures)}"
