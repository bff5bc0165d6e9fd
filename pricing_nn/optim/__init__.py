"""Optimisers. They know no finance."""

from pricing_nn.optim.levenberg_marquardt import LevenbergMarquardt
from pricing_nn.optim.stages import Stage, plan

__all__ = ["LevenbergMarquardt", "Stage", "plan"]
