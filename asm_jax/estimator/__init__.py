"""The scikit-learn face of the commands."""

from asm_jax.estimator.classifier import SupportMatchingClassifier

__all__ = ["SupportMatchingClassifier"]
