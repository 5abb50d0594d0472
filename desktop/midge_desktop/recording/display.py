"""The progress and live levels of a take."""

import time

import numpy as np
from tqdm import tqdm

from midge_desktop.recording.lines import TakeBuilder

_RAMP = "_.:-=+*#%@"
_DECIBELS_PER_MARK = 4
_REFRESH_SECONDS = 0.1
_LINES = 20  # of the signal that a level is measured over


class Display:
    """One mark for each channel, against the strongest level so far; "!" for an electrode off."""

    def __init__(self) -> None:
        self._strongest = 1.0  # counts
        self._due = 0.0

    def show(self, bar: "tqdm[None]", builder: TakeBuilder) -> None:
        if not builder.frames or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REFRESH_SECONDS
        bar.set_postfix_str(self.levels(builder), refresh=False)
        bar.n = builder.frames
        bar.refresh()

    def levels(self, builder: TakeBuilder) -> str:
        rms = builder.latest(_LINES).std(axis=0)  # offsets and gravity are left out
        self._strongest = max(self._strongest, rms.max())
        below = 20 * np.log10(self._strongest / rms.clip(min=1)) // _DECIBELS_PER_MARK
        marks = "".join(
            "!" if builder.lead_off >> channel & 1 else _RAMP[max(0, len(_RAMP) - 1 - int(steps))]
            for channel, steps in enumerate(below)
        )
        sensor = builder.sensor
        return f"[{marks}] {rms.max() * sensor.scale:.2g} {sensor.unit} rms, {builder.lost} lost"
