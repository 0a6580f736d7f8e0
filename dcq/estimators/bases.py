"""scikit-learn's base classes, which `bases.pyi` describes to type checkers."""

from sklearn.base import BaseEstimator, ClassifierMixin

__all__ = ["BaseEstimator", "ClassifierMixin"]
