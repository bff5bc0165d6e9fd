"""Optimisers. They know no finance."""

from pricing_nn.optim.levenberg_marquardt import LevenbergMarquardt
from pricing_nn.optim.stages import OwnStage, Stage, plan

__all__ = ["LevenbergMarquardt", "OwnStage", "Stage", "plan"]
