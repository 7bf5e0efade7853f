"""What `set_fit_request` and its like have asked for, as a model file holds it.

scikit-learn keeps the requests in objects that refer back to their estimator, and that differ
between its versions. A file holds a plain dict, such as {"fit": {"sample_weight": True}}.
"""

from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

_LIVE = "_metadata_request"
"""The attribute in which scikit-learn keeps the requests."""
SAVED = "_saved_metadata_requests"
"""The attribute in a file. A qkern that does not know it loads it, and never reads it."""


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
    # `dict.items` refuses anything but a dict.
    for name, aliases in dict.items(state.pop(SAVED)):
        if name not in methods:
            raise ValueError(f"no metadata is routed to {name!r}")
        for parameter, alias in dict.items(aliases):
            _add_request(methods[name], parameter, alias)
    state[_LIVE] = request


def _add_request(method: Any, parameter: object, alias: object) -> None:
    """Add one request from a file to a method's part of a `MetadataRequest`."""
    if not isinstance(parameter, str) or not isinstance(alias, bool | str | None):
        raise ValueError("a request for metadata is a name with True, False, None or another name")
    if alias is None:  # not yet decided, which `add_request` would take for a decision
        method.requests[parameter] = None
    else:
        method.add_request(param=parameter, alias=alias)


def _by_method(request: MetadataRequest) -> dict[str, Any]:
    """A request's part for each method, whose class is public only from scikit-learn 1.10."""
    return {name: part for name, part in vars(request).items() if type(part) is type(request.fit)}
