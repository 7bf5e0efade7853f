"""Kernels, backends and fitted models in words."""

from typing import Any

from qkern.cli.actions.backends import backend_owners
from qkern.kernels.description import describe_kernel


def describe_backend(backend: Any) -> str:
    device = backend.detached().backend if hasattr(backend, "detached") else None
    where = device or f"the {'exact ' * backend.exact}simulator"
    return where + (f" with {backend.shots:,} shots" if backend.shots else "")


def describe_fit(model: Any, n_rows: int) -> list[str]:
    chosen = [(name, getattr(model, f"{name}_", None)) for name in ("C", "alpha", "sigma")]
    settings = [f", {name}={value:.3g}" for name, value in chosen if isinstance(value, float)]
    n_rows = min(n_rows, getattr(model, "max_rows", None) or n_rows)
    lines = [f"Fitted {type(model).__name__} on {n_rows:,} rows{''.join(settings)}."]
    if hasattr(getattr(model, "kernel_", None), "feature_map"):
        lines.append(f"Kernel: {describe_kernel(model.kernel_)}.")
    backends = [owner.backend for owner in backend_owners(model) if owner.backend is not None]
    return lines + [f"Its circuits run on {describe_backend(backend)}." for backend in backends]
