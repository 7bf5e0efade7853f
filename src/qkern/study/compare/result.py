"""What a comparison found, as fields, as sentences and as JSON."""

import json
import os
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any

from sklearn.utils import Bunch

from qkern._utils.files import atomic_write
from qkern._utils.rows import Array
from qkern._utils.wording import printable
from qkern.study import scoring
from qkern.study.compare.cost import KernelCost
from qkern.study.scoring import CLASSICAL, NO_DIFFERENCE, QUANTUM, Interval

HEADLINES = {
    QUANTUM: "A quantum kernel helps on this table.",
    CLASSICAL: "A classical model does better on this table.",
    NO_DIFFERENCE: "There is no evidence that a quantum kernel helps on this table.",
}


@dataclass(frozen=True)
class BestModel:
    """The best quantum model, refitted on all the rows that were used, and those rows.

    A classifier predicts positions among the sorted labels of `y`.
    """

    model: Any
    columns: Array
    """The names of the columns of X, as prepared."""
    X: Array
    y: Array


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it for the summary. The fields but `best` are those of the JSON."""

    verdict: str
    """"quantum", "classical" or "no difference"."""
    metric: str
    n_rows: int
    models: list[Bunch]
    """Best first. Each has `name`, `family`, `score`, `low`, `high` and `about`, also as keys."""
    task: str
    n_rows_used: int
    n_folds: int
    gap: Interval
    """The best quantum score less the best classical one, with its 99% interval."""
    kernel: KernelCost
    notes: list[str]
    """How the table was read and prepared."""
    cuts: list[str]
    """What the work budget left out."""
    best: BestModel = field(compare=False)
    device: dict[str, Any] | None = None
    """The score of the best quantum model on a backend, if one was given."""

    def leader(self, family: str) -> Bunch:
        return next(model for model in self.models if model.family == family)

    @property
    def headline(self) -> str:
        return HEADLINES[self.verdict]

    @property
    def metric_name(self) -> str:
        return scoring.METRIC_NAMES[self.metric]

    def evidence(self) -> str:
        quantum, classical = self.leader(QUANTUM), self.leader(CLASSICAL)
        text = (
            f"The best quantum model ({quantum.name}) scores {quantum.score:.3f} and the best "
            f"classical one ({classical.name}) {classical.score:.3f}. The gap is "
            f"{self.gap.value:+.3f}, with a 99% interval from {self.gap.low:+.3f} to "
            f"{self.gap.high:+.3f}"
        )
        if self.verdict != NO_DIFFERENCE:
            return f"{text}, which excludes zero."
        if self.gap.low > 0 or self.gap.high < 0:
            return f"{text}, which is too small to matter."
        return f"{text}, which includes zero."

    def on_device(self) -> list[str]:
        if self.device is None:
            return []
        run = Bunch(**self.device)
        return [
            f"On {run.backend}, trained on {run.n_train:,} rows and tested on {run.n_test:,} "
            f"others, it scores {run.score:.3f}, against {run.exact_score:.3f} when exact. "
            "That single split does not enter the verdict."
        ]

    def __str__(self) -> str:
        width = max(len(model.name) for model in self.models) + 2
        table = [f"{'model':<{width}}{'family':<11}{self.metric_name} (95% interval)"] + [
            f"{m.name:<{width}}{m.family:<11}{m.score:.3f} ({m.low:.3f} to {m.high:.3f})"
            for m in self.models
        ]
        paragraphs = [
            [*map(_wrapped, self.notes + self.cuts)],
            table,
            [f"Verdict: {self.verdict}. {self.headline}", _wrapped(self.evidence())],
            [*map(_wrapped, self.kernel.sentences() + self.on_device())],
        ]
        return printable("\n\n".join("\n".join(lines) for lines in paragraphs))

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name != "best"}
        parts = {"models": [*map(dict, self.models)], "gap": self.gap._asdict()}
        return plain | parts | {"kernel": asdict(self.kernel)}

    def to_json(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            file.write(json.dumps(self.to_dict(), indent=2, allow_nan=False).encode() + b"\n")

    def to_html(self, path: str | os.PathLike[str], title: str = "a table") -> None:
        """Write the report: one page that needs no network. `title` names the data."""
        from qkern.study.report import render

        page = render(self, title).encode(errors="replace")
        with atomic_write(path) as file:
            file.write(page)


def _wrapped(text: str) -> str:
    return textwrap.fill(
        text, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
