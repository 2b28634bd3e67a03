"""svm-train's flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mercer.estimators import formulations as models
from mercer.kernels import standard
from mercer.runtime.rules import FINITE, NOT_NEGATIVE, POSITIVE, Rule, real, whole

SVM_TYPES = "c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"
KERNEL_TYPES = "linear", "polynomial", "rbf", "sigmoid", "precomputed"
C_SVC, NU_SVC, ONE_CLASS, EPSILON_SVR, NU_SVR = range(5)
PRECOMPUTED = 4

_TYPE: Rule = whole(lambda value: 0 <= value <= 4), "a number from 0 to 4"
_FLAGS: dict[str, tuple[str, Rule]] = {
    "svm_type": ("-s", _TYPE),
    "kernel_type": ("-t", _TYPE),
    "degree": ("-d", standard.RULES["degree"]),
    "gamma": ("-g", NOT_NEGATIVE),
    "coef0": ("-r", FINITE),
    "C": ("-c", (real(lambda value: value > 0), "a number above 0")),
    "nu": ("-n", (real(lambda value: 0 < value <= 1), "above 0 and at most 1")),
    "epsilon": ("-p", NOT_NEGATIVE),
    "tol": ("-e", POSITIVE),
    "cache_size": ("-m", (lambda size: size is None or POSITIVE[0](size), POSITIVE[1])),
}


@dataclass(frozen=True)
class Options:
    """With LIBSVM's numbers and defaults. A γ of 0 stands for 1 / the largest index."""

    svm_type: int = C_SVC
    kernel_type: int = 2
    degree: int = 3
    gamma: float = 0.0
    coef0: float = 0.0
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    tol: float = 1e-3
    cache_size: float | None = None
    shrinking: bool = True
    probability: bool = False
    weights: Mapping[float, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, (flag, (holds, wanted)) in _FLAGS.items():
            if not holds(getattr(self, name)):
                raise ValueError(f"{flag} ({name}) must be {wanted}, not {getattr(self, name)}.")
        if not all(map(NOT_NEGATIVE[0], self.weights.values())):
            raise ValueError(f"Each weight of -w must be {NOT_NEGATIVE[1]}.")
        if self.probability and self.svm_type == ONE_CLASS:
            raise ValueError("-b 1 does not go with -s 2: a one-class model has no probabilities.")

    @property
    def classifies(self) -> bool:
        return self.svm_type < ONE_CLASS

    @property
    def regresses(self) -> bool:
        return self.svm_type > ONE_CLASS

    @property
    def formulation(self) -> models.Formulation:
        return (
            models.CClassification(self.C),
            models.NuClassification(self.nu),
            models.OneClass(self.nu),
            models.EpsilonRegression(self.C, self.epsilon),
            models.NuRegression(self.C, self.nu),
        )[self.svm_type]
