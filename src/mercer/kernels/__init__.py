"""What K is: small immutable objects that compose."""

from mercer.kernels.algebra import (
    Function,
    Kernel,
    Normalized,
    OnColumns,
    Power,
    Product,
    Scaled,
    Sum,
)
from mercer.kernels.standard import ChiSquared, Gaussian, Laplacian, Linear, Polynomial, Sigmoid
from mercer.kernels.strings import Spectrum, WeightedDegree
from mercer.kernels.validity import KernelCheck, check_kernel

__all__ = [
    "ChiSquared",
    "Function",
    "Gaussian",
    "Kernel",
    "KernelCheck",
    "Laplacian",
    "Linear",
    "Normalized",
    "OnColumns",
    "Polynomial",
    "Power",
    "Product",
    "Scaled",
    "Sigmoid",
    "Spectrum",
    "Sum",
    "WeightedDegree",
    "check_kernel",
]
