"""A model together with the preparation of its columns."""

from typing import Any, Self

from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Configurable
from qkern._utils.rows import Array
from qkern.tables.encoder import TableEncoder


def _offers(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "model_", self.model), method))


class TableModel(Configurable):
    """What `qkern fit` saves: `model`, fitted on the numbers that `encoder` makes of a table.

    It takes DataFrames with text and gaps. The fitted parts are `model_` and `encoder_`.
    """

    def __init__(self, model: Any, *, encoder: TableEncoder | None = None) -> None:
        self.model = model
        self.encoder = encoder

    def fit(self, X: Any, y: Any) -> Self:
        self.encoder_ = clone(self.encoder or TableEncoder()).fit(X)
        self.model_ = clone(self.model).fit(self.encoder_.transform(X), y)
        return self

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    def _rows(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.encoder_.transform(X)

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict(rows)

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict_proba(rows)

    @_offers("decision_function")
    def decision_function(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.decision_function(rows)

    def score(self, X: Any, y: Any) -> float:
        rows = self._rows(X)
        return self.model_.score(rows, y)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)
