"""What can go wrong around a device."""

MOST_EXECUTIONS = 10_000_000
"""IBM's limit on the circuits times the shots of one job."""


class StoreError(OSError):
    """The store of measured results is damaged, cannot be written, or is of another format."""


class JobError(RuntimeError):
    """A job failed for good. The results of the jobs that finished are in the store."""


class BudgetError(ValueError):
    """Work was refused because it would pass a cap, or because a paid device has none."""
