"""Proves that a loaded model is its checkpoint."""

from hopsum._weights.check import check_weights
from hopsum._weights.report import WeightProblem, WeightsReport

__all__ = ["WeightProblem", "WeightsReport", "check_weights"]
