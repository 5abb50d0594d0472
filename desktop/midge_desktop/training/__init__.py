"""Training and measuring models on the desktop. docs/training.md is the manual."""

from midge_desktop.training.evaluation import Report, evaluate, predict
from midge_desktop.training.fitting import fit
from midge_desktop.training.history import History

__all__ = ["History", "Report", "evaluate", "fit", "predict"]
