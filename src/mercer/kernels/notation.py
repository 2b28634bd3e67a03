"""A kernel as a formula for people to read."""

from mercer.kernels import formula as f
from mercer.kernels.algebra import Kernel, Normalized, OnColumns, Power, Product, Scaled, Sum
from mercer.kernels.standard import NAMED, Elementwise

_BASES = {
    f.DOT: "x·z",
    f.SQUARED_DISTANCE: "‖x − z‖²",
    f.L1_DISTANCE: "Σ |xₖ − zₖ|",
    f.CHI_SQUARED: "Σ (xₖ − zₖ)² / (xₖ + zₖ)",
}


def formula_of(kernel: Kernel) -> str:
    """Of a resolved kernel. One without a short formula keeps its name."""
    match kernel:
        case Sum(first, second):
            return f"{formula_of(first)} + {formula_of(second)}"
        case Product(first, second):
            return f"({formula_of(first)}) · ({formula_of(second)})"
        case Scaled(inner, factor):
            return f"{factor:g} ({formula_of(inner)})"
        case Power(inner, exponent):
            return f"({formula_of(inner)})^{exponent}"
        case Normalized(inner):
            return f"normalised({formula_of(inner)})"
        case OnColumns(inner, columns):
            return f"[{formula_of(inner)} on columns {', '.join(map(str, columns))}]"
        case Elementwise() if type(kernel) in NAMED.values():
            return _elementwise(kernel.formula)
    return repr(kernel)


def _elementwise(formula: f.Formula) -> str:
    factor = {1.0: "", -1.0: "−"}.get(formula.scale, f"{formula.scale:g} ")
    argument = factor.replace("-", "−", formula.scale < 0) + _BASES[formula.base]
    if formula.shift:
        argument += f" {'+' if formula.shift > 0 else '−'} {abs(formula.shift):g}"
    if formula.map == f.POWER:
        return argument if formula.degree == 1 else f"({argument})^{formula.degree}"
    return f"{'exp' if formula.map == f.EXP else 'tanh'}({argument})"
