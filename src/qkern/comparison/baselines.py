"""The models that every comparison has."""

from functools import partial

from qkern.comparison.candidates import KernelKind, KernelsOfKind
from qkern.comparison.contestants import FLOOR, Contestant, SharedSettings
from qkern.comparison.verdict import CLASSICAL, QUANTUM
from qkern.evaluation.cross_validate import baseline_model
from qkern.evaluation.inputs import Inputs
from qkern.models.base import Estimator
from qkern.models.classical.baselines import TREE_STEP, Boosting, Forest, Linear

WEIGHTED_LAPLACE = "weighted laplace"
"""The kind of the classical model that has the quantum one's learned weights."""


def built_in(settings: SharedSettings, inputs: Inputs) -> list[Contestant]:
    """qkern's own contestants. Equal scores keep this order, so the plainest model leads."""
    data, allocation = settings.metric.data, settings.allocation
    learner = "SVC" if data.classifies else "SVR"
    if not allocation.is_exact:
        learner = "ridge"

    def kernel_model(kind: str, family: str, about: str, kernels: KernelKind) -> Contestant:
        return Contestant(
            make=lambda _: settings.kernel_machine(KernelsOfKind(kernels)),
            inputs=inputs,
            name=f"{kind} {learner}",
            family=family,
            about=about,
            kind=kind.lower(),
        )

    def classical_model(name: str, about: str, model: Estimator) -> Contestant:
        return Contestant(
            make=lambda _: settings.configured(model),
            inputs=inputs,
            name=name,
            family=CLASSICAL,
            about=about,
            kind=type(model).__name__.lower(),
        )

    floor = Contestant(
        make=partial(baseline_model, settings.metric),
        inputs=inputs,
        name="Majority class" if data.classifies else "Mean",
        family=CLASSICAL,
        about="the floor: it ignores the features",
        kind=FLOOR,
    )
    linear_name = "Logistic regression" if data.classifies else "Linear ridge"
    boosting = Boosting(data.task, step=allocation.tree_step, n_folds=3)
    if allocation.tree_step < TREE_STEP:
        boosting = boosting.but(n_folds=1)
    return [
        kernel_model(
            "Quantum",
            QUANTUM,
            "projected IQP states with learnt weights, or overlaps",
            "entangling",
        ),
        floor,
        classical_model(linear_name, "a weighted sum of the columns", Linear(data.task)),
        kernel_model("RBF", CLASSICAL, "a Gaussian kernel", "gaussian"),
        kernel_model(
            "Weighted Laplace",
            CLASSICAL,
            "learnt weights, with no circuit",
            "weighted",
        ),
        kernel_model(
            "Periodic",
            CLASSICAL,
            "products of cosines, as of product states",
            "periodic",
        ),
        classical_model("Gradient boosting", "a sum of decision trees", boosting),
        classical_model("Random forest", "a mean of decision trees", Forest(data.task)),
    ]
