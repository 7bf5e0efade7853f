"""What a comparison found, as fields, as sentences and as JSON."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from sklearn.utils import Bunch

from qkern._utils.files import atomic_write
from qkern._utils.rows import Array
from qkern._utils.wording import printable, wrapped
from qkern.study import scoring
from qkern.study.compare.cost import KernelCost
from qkern.study.rehearse.device import TYPICAL_NOISE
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
    device: dict[str, Any]
    """What ten minutes on a device would give the whole table, by a short rehearsal."""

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

    def on_weights(self) -> str:
        by_name = {model.name.rsplit(" ", 1)[0]: model for model in self.models}
        quantum, classical = by_name["Quantum"], by_name["Weighted Laplace"]
        return (
            f"What learned weights gain is classical, and no credit to a circuit: {classical.name} "
            f"has them with no circuit, and scores {classical.score:.3f} where {quantum.name} "
            f"scores {quantum.score:.3f}."
        )

    def on_device(self) -> list[str]:
        run = Bunch(**self.device)
        if run.minutes_needed is None:
            needed = f"Not even {100 * run.minutes:,g} minutes come within a point of that."
        else:
            needed = (
                f"Of budgets in tenfold steps, {run.minutes_needed:,g} min is the least that comes "
                "within a point of that."
            )
        return [
            f"In {run.minutes:g} minutes on {run.backend}, to train on {run.n_train:,} rows and "
            f"predict {run.n_test:,} new ones, expect {self.metric_name} {run.score:.3f} (95% "
            f"interval {run.low:.3f} to {run.high:.3f}). With no shots or noise, the same design "
            f"scores {run.exact_score:.3f} on the same held-out rows. {needed}",
            " ".join(
                [
                    f"The design is {run.design}.",
                    *[TYPICAL_NOISE] * run.typical_noise,
                    "This does not enter the verdict. `qkern rehearse` gives the whole curve.",
                ]
            ),
        ]

    def __str__(self) -> str:
        width = max(len(model.name) for model in self.models) + 2
        table = [f"{'model':<{width}}{'family':<11}{self.metric_name} (95% interval)"] + [
            f"{m.name:<{width}}{m.family:<11}{m.score:.3f} ({m.low:.3f} to {m.high:.3f})"
            for m in self.models
        ]
        verdict = f"Verdict: {self.verdict}. {self.headline}"
        paragraphs = [
            [*map(wrapped, self.notes + self.cuts)],
            table,
            [verdict, wrapped(self.evidence()), wrapped(self.on_weights())],
            [*map(wrapped, self.kernel.sentences() + self.on_device())],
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
