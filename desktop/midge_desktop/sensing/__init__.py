"""From recordings to a model that decides, and its decisions. docs/decisions.md is the manual."""

from midge_desktop.sensing.presets import assemble, front_end, hidden_layers
from midge_desktop.sensing.replaying import Decisions, replay
from midge_desktop.sensing.windowing import commissioned, read_recordings, split, windows

__all__ = [
    "Decisions",
    "assemble",
    "commissioned",
    "front_end",
    "hidden_layers",
    "read_recordings",
    "replay",
    "split",
    "windows",
]
