"""A comparison as a booktabs table, in ASCII, which pdflatex compiles whatever the names are."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from qkern._utils.wording import shortened
from qkern.comparison.report import wording
from qkern.evaluation.scoring import CLASSICAL, QUANTUM

_SIGNS = {c: f"\\{c}" for c in "_&%#${}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    **{c: f"${c}$" for c in "<>|"},
    **{c: f"{{{c}}}" for c in "[]*`"},  # a row's end would take [ or *, and !` is a ligature
    **{c: rf"\textsuperscript{{{digit}}}" for c, digit in zip("¹²³", "123", strict=True)},
    **{
        c: rf"\{name}{{}}"
        for c, name in zip("ßæÆøØłŁ", ["ss", "ae", "AE", "o", "O", "l", "L"], strict=True)
    },
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "°": r"$^\circ$",
    "ο": "o",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "‘": "{`}",
    "’": "'",
    "“": "``",
    "”": "''",
}
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))
_HINT = re.compile(r" \([^()]*--[a-z][^()]*\)")
"""Advice on the command's options, which has no place in a paper."""
_LONGEST_NAME, _LONGEST_WORD, _ROWS_OF_A_PAGE = 120, 10, 20


def escaped(text: str) -> str:
    text = "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    text = re.sub(r"(?<!\S)'", "{`}", text)
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", text).replace("--", "-{}-")


def _character(c: str) -> str:
    """One that pdflatex has no sign for is given by its code point."""
    if c in _SIGNS or " " <= c <= "~":
        return _SIGNS.get(c, c)
    parts = unicodedata.normalize("NFKD", c)
    base, marks = parts[0], parts[1:]
    if parts.isascii() and parts.isprintable():
        return "".join(map(_character, parts))
    if base.isascii() and base.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{base}}}"
    if not marks and ("α" <= base <= "ω" or base in "ΓΔΘΛΞΠΣΦΨΩ") and base != "ο":
        name = unicodedata.name(base).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if base.islower() else name.title()}$"
    return f"{{[}}U+{ord(c):04X}{{]}}"


def _cell(text: str, share: float) -> str:
    """Text that is too long for that share of the line is broken, within a word if need be."""
    if len(text) <= 70 * share:
        return escaped(text)
    words = (
        re.findall(f".{{1,{_LONGEST_WORD}}}", w) for w in shortened(text, _LONGEST_NAME).split()
    )
    broken = " ".join(r"\allowbreak{}".join(map(escaped, pieces)) for pieces in words)
    return rf"\parbox[t]{{{share}\linewidth}}{{\raggedright {broken}\strut}}"


def _numbers(*texts: str) -> str:
    """One number, or the two ends of an interval."""
    joined = r",\ ".join(text.replace(",", "{,}") for text in texts)
    return f"$[{joined}]$" if len(texts) > 1 else f"${joined}$"


def _table(caption: Iterable[str], columns: str, rows: Sequence[Sequence[str]], size: str) -> str:
    head, *body = (f"    {' & '.join(row)} \\\\" for row in rows)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{escaped(' '.join(caption))}}}",
        rf"  \smallskip{size}",
        rf"  \begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        *[r"    \toprule", head, r"    \midrule", *body, r"    \bottomrule"],
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def of_one_table(result: Any) -> str:
    leaders = [result.leader(side).name for side in (QUANTUM, CLASSICAL)]
    rows = [["Model", "Side", "Score", r"95\% interval"]]
    for model in result.models:
        name = _cell(model.name, 0.36)
        score, low, high = map(result.number, (model.score, model.low, model.high))
        name = rf"\textbf{{{name}}}" if model.name in leaders else name
        rows.append([name, model.family, _numbers(score), _numbers(low, high)])
    caption = [
        f"Verdict: {result.verdict}. {result.headline}",
        *result.leaks,
        result.evidence(),
        f"The score is {result.metric_name} on {wording.held_out(result)}.",
        "Each side's best is in bold.",
        *(_HINT.sub("", sentence) for sentence in result.folds if not result.has_test_set),
        wording.paired_test(result),
        f"Made by qkern {result.versions['qkern']} with seed {result.seed}.",
    ]
    return _table(caption, "llrc", rows, r"\small")


def of_several_tables(results: Any) -> str:
    """LaTeX cannot break a table across pages, so a long one is continued in others."""
    metrics = [each.metric_name for each in results.results.values()]
    mixed, rows = len(set(metrics)) > 1, []
    head = ["Table", *["Metric"] * mixed, "Quantum", "Classical", r"Gap, 99\% interval", "Call"]
    for row in wording.table_rows(results):
        gap = f"{_numbers(row.gap)} {_numbers(row.low, row.high)}"
        scores = map(_numbers, (row.quantum, row.classical))
        call = row.call.removesuffix(" to call")
        names = [_cell(row.name, 0.21 if mixed else 0.36), *[_cell(row.metric, 0.16)] * mixed]
        rows.append([*names, *scores, gap, call])
    caption = [
        f"Verdict: {results.verdict}. {results.headline}",
        *results.leaks,
        results.evidence(),
        *[f"The score is {metrics[0]}."] * (not mixed),
        wording.signed_ranks(results),
    ]
    columns, size = "l" * mixed + "lrrrl", r"\scriptsize\setlength{\tabcolsep}{3pt}"
    return "\n".join(
        _table(
            ["Continued."] if k else caption, columns, [head, *rows[k : k + _ROWS_OF_A_PAGE]], size
        )
        for k in range(0, len(rows), _ROWS_OF_A_PAGE)
    )
