"""Spoken words, split by speaker, and the streams of sound that are made of them."""

import re
from binascii import crc32
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

from midge_desktop.data.dataset import Array
from midge_desktop.example import Source

SPEECH_COMMANDS = Source(
    "speech_commands", "yes", ["http://download.tensorflow.org/data/speech_commands_v0.02.tar.gz"]
)
RATE = 16_000
WORD = "yes"
SHARES = 60, 72  # percent of the speakers up to the end of training, and of validation


@dataclass
class Clip:
    sound: Array  # in 16-bit counts
    word: str

    @property
    def middle(self) -> int:
        """The sample that halves its energy."""
        energy = np.square(self.sound).cumsum()
        return int(np.searchsorted(energy, energy[-1] / 2))


@dataclass
class Stream:
    sound: Array
    words: Array
    times: Array  # of each word's middle, in seconds


def read(path: Path) -> Array:
    return soundfile.read(path, dtype="int16")[0].astype(np.float32)


def clips(folder: Path, most: tuple[int, int]) -> list[list[Clip]]:
    """For training, validation and test, by speaker. `most` limits the other words, and WORD."""
    found: list[list[tuple[int, Path]]] = [[], []]
    for path in folder.glob("*/*_nohash_*.wav"):
        speaker = re.findall(r"([0-9a-f]+)_nohash", path.name)[0]
        found[path.parent.name == WORD].append((crc32(speaker.encode()), path))
    parts: list[list[Clip]] = [[], [], []]
    for files, count in zip(found, most, strict=True):
        for key, path in sorted(files)[:count]:
            parts[np.digitize(key % 100, SHARES)].append(Clip(read(path), path.parent.name))
    return parts


def noises(folder: Path, rng: np.random.Generator) -> list[list[Array]]:
    """A whole recording each for validation and test. Training gets the rest, and made-up hiss."""
    test, validation, *others = map(read, sorted(folder.glob("_background_noise_/*.wav")))
    hiss = [lfilter([1], [1, -pole], rng.normal(size=20 * RATE)) for pole in (0, 0.9, 0.99)]
    return [others + hiss, [validation], [test]]


def stream(
    spoken: list[Clip],
    noise: Array,
    decibels: float,
    seconds_apart: tuple[float, float],
    rng: np.random.Generator,
) -> Stream:
    """The clips in random order, over noise that is `decibels` below the median clip."""
    spoken = [spoken[number] for number in rng.permutation(len(spoken))]
    times = 1 + rng.uniform(*seconds_apart, len(spoken)).cumsum()
    level = np.median([clip.sound.std() for clip in spoken]) / noise.std() / 10 ** (decibels / 20)
    sound = np.resize(np.roll(noise, rng.integers(len(noise))), round((times[-1] + 1.5) * RATE))
    sound = (sound * level).astype(np.float32)
    for clip, time in zip(spoken, times, strict=True):
        sound[round(time * RATE) - clip.middle :][: len(clip.sound)] += clip.sound
    return Stream(sound.clip(-32768, 32767), np.array([clip.word for clip in spoken]), times)


def varied(clip: Clip, rng: np.random.Generator) -> Clip:
    """As another throat, microphone and distance would have it: pitch, tone and loudness."""
    samples = np.arange(len(clip.sound))
    sound = np.interp(np.arange(0, len(samples), 1.18 ** rng.uniform(-1, 1)), samples, clip.sound)
    sound = lfilter([1, rng.uniform(-0.9, 0.9)], [1, rng.uniform(-0.7, 0.3)], sound)
    gain = 10 ** rng.uniform(-0.7, 0.3) * clip.sound.std() / max(sound.std(), 1)
    return Clip((sound * gain).astype(np.float32), clip.word)
