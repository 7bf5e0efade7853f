"""What `set_fit_request` and its like have asked for, as a model file holds it.

scikit-learn keeps the requests in objects that refer back to their estimator, and that differ
between its versions. A file holds a plain dict, such as {"fit": {"sample_weight": True}}.
"""

from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

# A release that does not know the second name loads it as an attribute that nothing reads.
_LIVE = "_metadata_request"
SAVED = "_saved_metadata_requests"


def flatten_requests(instance: object) -> None:
    """Replace an object's requests, if it has any, with the plain dict."""
    state = vars(instance)
    if isinstance(state.get(_LIVE), MetadataRequest):
        methods = _by_method(state.pop(_LIVE))
        state[SAVED] = {
            name: dict(each.requests) for name, each in methods.items() if each.requests
        }


def restore_requests(instance: object) -> None:
    """Undo `flatten_requests`. No method of the object is called, as a file could shadow it."""
    state = vars(instance)
    if SAVED not in state:
        return
    request = MetadataRequest(owner=instance)
    methods = _by_method(request)
    for name, aliases in dict.items(state.pop(SAVED)):
        if name not in methods:
            raise ValueError(f"no metadata is routed to {name!r}")
        for parameter, alias in dict.items(aliases):
            _add(methods[name], parameter, alias)
    state[_LIVE] = request


def _add(method: Any, parameter: Any, alias: Any) -> None:
    if not isinstance(parameter, str) or not isinstance(alias, bool | str | None):
        raise ValueError("a request for metadata is a name with True, False, None or another name")
    if alias is None:  # not yet decided, which `add_request` would take for a decision
        method.requests[parameter] = None
    else:
        method.add_request(param=parameter, alias=alias)


def _by_method(request: MetadataRequest) -> dict[str, Any]:
    """The part for each method. Their class is public only from scikit-learn 1.10."""
    return {name: part for name, part in vars(request).items() if type(part) is type(request.fit)}
