"""A comparison as a booktabs table, in ASCII, which pdflatex compiles whatever the names are."""

from collections.abc import Sequence

from qkern._utils.wording import shortened
from qkern.comparison.report import wording
from qkern.comparison.report.latex_text import escaped
from qkern.comparison.report.protocols import (
    OneTableResult,
    ResultWithVerdict,
    SeveralTablesResult,
)
from qkern.comparison.verdict import CLASSICAL, QUANTUM, TOO_CLOSE

# These are not tuned. They are meant to keep a table within the width and the height of a page.
_CHARACTERS_PER_LINE = 70
_ROWS_PER_PAGE = 20
_LONGEST_NAME = 120
_LONGEST_UNBROKEN_WORD = 10
# The columns of text, as shares of the line's width.
_NAME_WIDTH = 0.36
_NAME_WIDTH_BESIDE_METRIC = 0.21
_METRIC_WIDTH = 0.16


def of_one_table(result: OneTableResult) -> str:
    """A table of every model's score, whose caption has the verdict and the method."""
    leaders = {result.leader(QUANTUM).name, result.leader(CLASSICAL).name}
    rows = []
    for model in result.models:
        name = _text_cell(model.name, _NAME_WIDTH)
        if model.name in leaders:
            name = rf"\textbf{{{name}}}"
        score = _number(result.number(model.score))
        interval = _interval(result.number(model.low), result.number(model.high))
        rows.append([name, model.family, score, interval])

    caption = _conclusion(result)
    caption.append(f"The score is {result.metric_name} on {wording.scored_rows(result)}.")
    caption.append("Each side's best is in bold.")
    if not result.has_test_set:
        caption += [remark.without_advice() for remark in result.remarks.folds]
    caption.append(wording.method_for_one_table(result))
    caption.append(f"Made by qkern {result.versions['qkern']} with seed {result.seed}.")
    header = ["Model", "Side", "Score", r"95\% interval"]
    return _table(caption, header, rows, alignments="llrc", size=r"\small")


def of_several_tables(several: SeveralTablesResult) -> str:
    """A table of each data set's two best scores and their gap.

    LaTeX cannot break a table across pages, so a long one is continued in further tables.
    """
    lines = wording.table_rows(several)
    shows_metric = len({line.metric for line in lines}) > 1
    caption = _conclusion(several)
    if shows_metric:
        header = ["Table", "Metric", "Quantum", "Classical", r"Gap, 99\% interval", "Call"]
        alignments = "llrrrl"
    else:
        header = ["Table", "Quantum", "Classical", r"Gap, 99\% interval", "Call"]
        alignments = "lrrrl"
        caption.append(f"The score is {lines[0].metric}.")
    caption.append(wording.method_across_tables(several))

    rows = [_cells_of_data_set(line, shows_metric) for line in lines]
    size = r"\scriptsize\setlength{\tabcolsep}{3pt}"
    tables = []
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        page = rows[start : start + _ROWS_PER_PAGE]
        tables.append(_table(caption, header, page, alignments=alignments, size=size))
        caption = ["Continued."]
    return "\n".join(tables)


def _conclusion(result: ResultWithVerdict) -> list[str]:
    """The sentences that a caption starts with: the verdict, any leaks, and the evidence."""
    leaks = [str(leak) for leak in result.leaks]
    return [f"Verdict: {result.verdict}. {result.headline}", *leaks, result.evidence()]


def _cells_of_data_set(line: wording.TableRow, shows_metric: bool) -> list[str]:
    """One row of the table across data sets, in LaTeX."""
    if shows_metric:
        names = [
            _text_cell(line.name, _NAME_WIDTH_BESIDE_METRIC),
            _text_cell(line.metric, _METRIC_WIDTH),
        ]
    else:
        names = [_text_cell(line.name, _NAME_WIDTH)]
    gap = f"{_number(line.gap)} {_interval(line.low, line.high)}"
    call = "too close" if line.call == TOO_CLOSE else line.call  # to fit the page
    return [*names, _number(line.quantum), _number(line.classical), gap, call]


def _text_cell(text: str, width: float) -> str:
    """A cell that takes at most this share of the line. Long text wraps, even within a word."""
    if len(text) <= _CHARACTERS_PER_LINE * width:
        return escaped(text)
    words = shortened(text, _LONGEST_NAME).split()
    paragraph = " ".join(_breakable(word) for word in words)
    return rf"\parbox[t]{{{width}\linewidth}}{{\raggedright {paragraph}\strut}}"


def _breakable(word: str) -> str:
    """A word in LaTeX, with a line break allowed after every few characters."""
    step = _LONGEST_UNBROKEN_WORD
    pieces = [word[start : start + step] for start in range(0, len(word), step)]
    return r"\allowbreak{}".join(escaped(piece) for piece in pieces)


def _number(text: str) -> str:
    """A formatted number in math mode, where its minus sign is a true one."""
    return f"${_with_tight_commas(text)}$"


def _interval(low: str, high: str) -> str:
    """Two formatted numbers as [low, high], in math mode."""
    return rf"$[{_with_tight_commas(low)},\ {_with_tight_commas(high)}]$"


def _with_tight_commas(number: str) -> str:
    """A number whose thousands are separated without the space that math mode puts after commas."""
    return number.replace(",", "{,}")


def _table(
    caption: Sequence[str],
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    alignments: str,
    size: str,
) -> str:
    """A whole `table` environment. The caption's sentences are plain text, and the cells LaTeX."""

    def line_of(cells: Sequence[str]) -> str:
        return "    " + " & ".join(cells) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"  \centering",
        r"  \caption{" + escaped(" ".join(caption)) + "}",
        r"  \smallskip" + size,
        r"  \begin{tabular}{@{}" + alignments + "@{}}",
        r"    \toprule",
        line_of(header),
        r"    \midrule",
        *(line_of(row) for row in rows),
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
