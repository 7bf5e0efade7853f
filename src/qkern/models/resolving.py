"""From the kernel that a model was given to the kernels that its solver sees, and back.

| given | the solver sees |
|---|---|
| a projected kernel | the rows' features, measured once, and a classical kernel on them |
| none, or one that learns weights | the rows, and candidates whose weights tuning will learn |
| any other, or a list | the rows, and these kernels after their own fits |
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.base import clone

from qkern._utils.rows import Array
from qkern.backends.jobs import CompositeJob, Job
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.base import Kernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.radial import RadialKernel
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.models.defaults import projected_kernel
from qkern.models.matrices import TrainingMatrices
from qkern.models.precomputed import PRECOMPUTED, MatrixKernel
from qkern.models.solver import GivenKernel, MakeSolver, Solution, Solver, as_list
from qkern.models.tuning import learns_weights


@dataclass(frozen=True)
class FittedKernel:
    """The kernel and the centres of a fitted model, which take rows as the user gives them."""

    kernel: Kernel | Literal["precomputed"]
    support_vectors: Array
    support_features: Array | None = None
    had_stand_in: bool = False
    """Whether the solver saw another kernel in this one's place."""


@dataclass(frozen=True)
class ResolvedKernel:
    """A solver, and the kernels that it is to choose from."""

    solver: Solver
    candidates: list[Kernel]
    """Empty if the model is to choose among its own."""
    projected: ProjectedKernel | None = None
    """The kernel whose features are the solver's rows, if they are features."""

    def for_raw_rows(self, chosen: Kernel, solution: Solution, X: Array) -> FittedKernel:
        """The chosen candidate and the solution's centres, in terms of the training rows X."""
        if isinstance(chosen, MatrixKernel):
            return FittedKernel(PRECOMPUTED, np.empty((0, 0)), had_stand_in=True)
        if self.projected is not None and isinstance(chosen, RadialKernel):
            return FittedKernel(
                kernel=_with_learned_outer(self.projected, chosen),
                support_vectors=X[solution.support],
                support_features=solution.centers,
                had_stand_in=True,
            )
        if isinstance(chosen, ProjectedKernel) and chosen.exact:
            features = chosen.features_job(solution.centers).run()
            return FittedKernel(chosen, solution.centers, support_features=features)
        return FittedKernel(chosen, solution.centers)


def resolve_kernel(
    kernel: GivenKernel, data: TrainingData, make_solver: MakeSolver
) -> Job[ResolvedKernel]:
    """The job that makes a kernel ready for tuning. Its plan is that of the whole fit."""
    if isinstance(kernel, ProjectedKernel):
        return _measuring_job(kernel, data, make_solver)
    solver = make_solver(data, kernel)
    if kernel is None or learns_weights(kernel):
        candidates = _learning_job(kernel, data, solver.matrices)
    else:
        candidates = given_kernels_job(kernel, data, solver.matrices)
    return candidates.then(lambda kernels: ResolvedKernel(solver, kernels))


def _measuring_job(
    kernel: ProjectedKernel, data: TrainingData, make_solver: MakeSolver
) -> Job[ResolvedKernel]:
    """Measure each row once. All that follows is classical, and sees the measured values."""
    if isinstance(kernel.scaling, AutoScaling):
        kernel = kernel.but(scaling=kernel.scaling.learned(data))
    matrices = make_solver(data, kernel).matrices
    features_job = kernel.features_job(data.X)

    def measure() -> ResolvedKernel:
        matrices.require_room()  # before anything is paid for
        features = data.with_rows(features_job.run())
        classical = resolve_kernel(kernel.on_features(), features, make_solver).run()
        return replace(classical, projected=kernel)

    def parts() -> list[Job[object]]:
        matrix_job = kernel._for_planning(data.X).job(data.X)
        matrix_job.streams = len(matrices.other_rows) > 0
        return [matrix_job]

    return CompositeJob(measure, parts)


def _with_learned_outer(projected: ProjectedKernel, on_features: RadialKernel) -> ProjectedKernel:
    """A copy of a projected kernel, with what its stand-in on the features has learned."""
    kernel = clone(projected)
    if projected.supervised:
        kernel.set_params(**on_features.outer_params())
    elif projected.gamma == "scale":
        kernel.gamma_ = on_features.gamma_
    return kernel


def _learning_job(
    kernel: GivenKernel, data: TrainingData, matrices: TrainingMatrices
) -> Job[list[Kernel]]:
    """Give copies of the kernels as they are: tuning fits them, within its folds."""
    candidates = clone(as_list(kernel))

    def check_room() -> list[Kernel]:
        matrices.require_room()
        return candidates

    def parts() -> Iterator[Job[object]]:
        first = candidates[0] if candidates else projected_kernel(data, Scaling.robust(data.X))
        return matrices.jobs(first._for_planning(data.X))

    return CompositeJob(check_room, parts)


def given_kernels_job(
    given: Kernel | list[Kernel], data: TrainingData, matrices: TrainingMatrices
) -> Job[list[Kernel]]:
    """Fit a copy of each kernel, and compute the training matrices that tuning can share.

    Its plan covers all of `matrices`, also those that only the final solve will compute.
    """
    kernels = clone(as_list(given))
    if not kernels or not all(isinstance(kernel, Kernel) for kernel in kernels):
        raise ValueError(f"kernel must be a kernel, or a list of them; got {given!r}.")
    if len(kernels) > 1 and any(kernel.supervised for kernel in kernels):
        raise ValueError(
            "A kernel that learns from the target would see the held-out rows, and win the "
            "list unfairly. Choose with GridSearchCV, which trains it in each fold."
        )
    own_fits = [kernel.fit_job(data) for kernel in kernels]

    def fit_kernels() -> list[Kernel]:
        matrices.require_room()
        for kernel, own_fit in zip(kernels, own_fits, strict=True):
            matrices.resume(kernel)
            # Only a kernel's own fit is iterative, but a device's budget must cover it all.
            with kernel.session(job.plan):
                own_fit.run()
        for kernel in kernels:
            # An exact kernel that may yet lose is cheaper to evaluate on the tuning sample alone.
            if len(kernels) == 1 or not kernel.exact:
                matrices.gram(kernel)
        return kernels

    def parts() -> Iterator[Job[object]]:
        for kernel, own_fit in zip(kernels, own_fits, strict=True):
            # A projected kernel's own fit runs its matrix's circuits, and a device keeps those.
            if not isinstance(kernel, ProjectedKernel):
                yield own_fit
            yield from matrices.jobs(kernel._for_planning(data.X))

    job = CompositeJob(fit_kernels, parts)
    return job
