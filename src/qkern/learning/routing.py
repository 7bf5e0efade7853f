"""By which keyword an estimator's `fit` takes a value for each row, such as the groups."""

from typing import Any

from sklearn import get_config
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

_SEARCHES = (GridSearchCV, RandomizedSearchCV)


def fit_keyword(model: Any, name: str) -> str | None:
    """The keyword that brings `name` to the model, or to the last step of its Pipeline.

    It is None if nothing there takes it.
    """
    if has_fit_parameter(model, name):
        return name
    if get_config()["enable_metadata_routing"]:
        return name if get_routing_for_object(model).consumes("fit", [name]) else None
    if isinstance(model, Pipeline):
        label, last_step = model.steps[-1]
        keyword = fit_keyword(last_step, name)
        return None if keyword is None else f"{label}__{keyword}"
    if not isinstance(model, _SEARCHES):
        return None
    if name == "groups" and _splits_by_groups(model):
        return name
    keyword = fit_keyword(model.estimator, name)
    return None if keyword == "groups" else keyword  # a search keeps that one for its own `cv`


def search_that_parts_groups(model: Any) -> str | None:
    """The class of a search whose `cv` takes no groups, if the model is one or ends in one."""
    if isinstance(model, Pipeline):
        return search_that_parts_groups(model.steps[-1][1])
    if isinstance(model, _SEARCHES) and not _splits_by_groups(model):
        return type(model).__name__
    return None


def _splits_by_groups(search: GridSearchCV | RandomizedSearchCV) -> bool:
    return bool(get_routing_for_object(search.cv).consumes("split", ["groups"]))
