"""A SIMULATED motor with a gearbox and rolling bearings, and seven ways for it to fail.

The physics and its numbers are those that the C library's example describes. Amplitudes are in g.
"""

import numpy as np
from scipy import fft

from midge_desktop.data.dataset import Array
from midge_desktop.sensing import IIS3DWB

STATES = [
    *("healthy", "imbalance", "misalignment", "looseness"),
    *("outer race", "inner race", "gear tooth", "lubrication"),
]
OVERSAMPLING = 4  # nothing vibrates above 3.3 kHz, so the physics needs only every fourth frame
RATE = IIS3DWB.rate / OVERSAMPLING
TEETH = 23
OUTER_RACE, INNER_RACE = 3.58, 5.42  # impacts in one turn of the shaft
_RING_FRAMES = 160
_BLOCK = 128  # frames


class Machine:
    """Each seed is a machine with its own speed, balance, resonances, noise and mounting."""

    def __init__(self, seed: object) -> None:
        self.random = np.random.default_rng(seed)
        between = self.random.uniform
        self._slip, self._gain = between(0.015, 0.035), between(0.7, 1.4)
        # Once and twice a turn, at twice the mains frequency, and where the gear's teeth mesh.
        self._levels = between((0.01, 0.002, 0.002, 0.015), (0.025, 0.007, 0.008, 0.05))
        self._rumble, self._hiss = between(0.002, 0.005), between(0.002, 0.004)
        angles = np.outer(np.arange(_RING_FRAMES), between((1500, 2400), (2300, 3100)))
        angles *= 2 * np.pi / RATE
        ring = np.exp(-between(0.03, 0.06, 2) * angles) * np.sin(angles) @ (1, between(0.3, 1))
        self._ring = ring.astype(np.float32)  # how the housing answers one impact

    def vibration(self, frames: int, state: str = "healthy", severity: float = 0) -> Array:
        """(frames, 1) counts of an IIS3DWB. Severity is 0 at a fault's onset and 1 at failure."""
        random, count = self.random, frames // OVERSAMPLING
        hertz = 25 * (1 - self._slip * random.uniform(0.8, 1.2))
        shaft, twice, hum, mesh = self._levels * random.uniform(0.9, 1.1, 4)
        tones = [(100 / hertz, hum), (TEETH, mesh), (2 * TEETH, 0.4 * mesh)]  # (orders, amplitude)
        turns = random.random() + np.arange(count) * (hertz / RATE)
        rumble, hiss = self._rumble, self._hiss
        signal, impacts = np.zeros((2, count), np.float32)

        match state:
            case "imbalance":
                shaft *= 1 + 5 * severity
            case "misalignment":
                shaft, twice = shaft * (1 + severity), twice * (1 + 30 * severity)
            case "looseness":
                tones += [(n + 1, 4 * severity * shaft * 0.75**n) for n in range(10)]
                tones += [(n + 0.5, 2 * severity * shaft * 0.7**n) for n in range(10)]
            case "outer race":
                impacts += 0.25 * severity * self._knocks(OUTER_RACE * hertz, count)
                tones += [(OUTER_RACE, 0.004 * severity)]
            case "inner race":  # the flaw turns with the shaft, in and out of the load
                load = 0.6 + 0.4 * np.cos(2 * np.pi * turns)
                impacts += 0.25 * severity * load * self._knocks(INNER_RACE * hertz, count)
                tones += [(INNER_RACE + n, 0.003 * severity / (1 + n * n)) for n in (-1, 0, 1)]
            case "gear tooth":
                impacts += 0.3 * severity * self._knocks(hertz, count, -turns[0] % 1)
                meshing = turns % 1 < 1 / TEETH
                signal[meshing] = 3 * severity * mesh * np.sin(2 * np.pi * TEETH * turns[meshing])
            case "lubrication":
                rumble *= 1 + 6 * severity
                at = random.integers(count, size=random.poisson(400 * severity * count / RATE))
                impacts[at] = 0.06 * severity * random.uniform(-1, 1, len(at))
        if state in STATES[4:]:  # only near the end does the whole machine shake
            late = max(severity - 0.6, 0) / 0.4
            shaft, hiss = shaft * (1 + 3 * late**2), hiss * (1 + 4 * late**2)

        tones += [(1, shaft), (2, twice), (3, 0.3 * twice)]
        noise = random.standard_normal((2, count), np.float32)
        signal += self._tones(np.array(tones), hertz, count) + hiss * noise[0]
        impacts += rumble / np.linalg.norm(self._ring) * noise[1]
        spectrum = fft.rfft(signal) + fft.rfft(impacts) * fft.rfft(self._ring, count)
        counts = fft.irfft(spectrum, frames) * (OVERSAMPLING * self._gain / IIS3DWB.scale)
        return np.rint(counts).astype(np.int16)[:, None]

    def _knocks(self, hertz: float, count: int, delay: float | None = None) -> Array:
        """Impacts of about size 1, at about this rate. The first comes after `delay` periods."""
        between, most = self.random.uniform, int(1.02 * hertz * count / RATE) + 2
        periods = np.r_[between() if delay is None else delay, between(0.99, 1.01, most)]
        at = (periods.cumsum() * (RATE / hertz)).astype(int)
        knocks = np.zeros(count, np.float32)
        knocks[at[at < count]] = between(0.85, 1.15, np.sum(at < count))
        return knocks

    def _tones(self, tones: Array, hertz: float, count: int) -> Array:
        """Their sum, as one product of phasors: those of each block's start, and within a block."""
        steps = tones[:, 0] * (2j * np.pi * hertz / RATE)
        phases = 2j * np.pi * self.random.random(len(tones))
        starts = tones[:, 1] * np.exp(np.outer(np.arange(0, count, _BLOCK), steps) + phases)
        return (starts @ np.exp(np.outer(steps, np.arange(_BLOCK)))).imag.ravel()[:count]


def velocity(counts: Array) -> float:
    """What ISO 10816 judges a machine by: its RMS velocity from 10 to 1,000 Hz, in mm/s."""
    acceleration = counts[::OVERSAMPLING, 0] * np.float32(IIS3DWB.scale * 9806.65)
    hertz = fft.rfftfreq(len(acceleration), 1 / RATE)
    band = (hertz >= 10) & (hertz <= 1000)
    amplitudes = np.abs(fft.rfft(acceleration, norm="forward")[band]) / (2 * np.pi * hertz[band])
    return float(np.sqrt(2 * np.sum(amplitudes**2)))
