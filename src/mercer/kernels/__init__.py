"""What K is: small immutable objects."""

from mercer.kernels.standard import Gaussian, Linear, Polynomial, Sigmoid

__all__ = ["Gaussian", "Linear", "Polynomial", "Sigmoid"]
