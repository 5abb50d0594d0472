"""The boards that midge knows by name: one file each in the checkout's boards/ folder."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files

from midge import MidgeError

PinName = int | str  # what machine.Pin takes


@dataclass(frozen=True)
class SensorPins:
    """The suggested wiring of an SPI sensor."""

    spi: int  # the bus number
    sck: PinName
    miso: PinName
    mosi: PinName
    cs: PinName
    irq: PinName
    fixed_bus_pins: bool = False  # machine.SPI refuses sck=, miso= and mosi=, as on STM32
    spare: list[PinName] = field(default_factory=list)  # free for a sensor's reset and start
    hold_high: list[PinName] = field(default_factory=list)  # other chip selects on the bus


@dataclass(frozen=True)
class BoardDefinition:
    name: str
    title: str
    target: str
    heap_bytes: int
    flash_bytes: int | None  # the filesystem's size, if the board has a stock firmware
    sensor: SensorPins


def names() -> list[str]:
    entries = files("midge_boards").iterdir()
    return sorted(entry.name[:-5] for entry in entries if entry.name.endswith(".toml"))


def find(name: str) -> BoardDefinition:
    """The board of that name, in upper or lower case."""
    spelling = {known.lower(): known for known in names()}.get(name.lower())
    if spelling is None:
        raise MidgeError(f"there is no board called {name!r}: choose from {', '.join(names())}")
    table = tomllib.loads((files("midge_boards") / f"{spelling}.toml").read_text("utf-8"))
    return BoardDefinition(
        name=spelling,
        title=table["title"],
        target=table["target"],
        heap_bytes=table["heap_kib"] * 1024,
        flash_bytes=table["flash_kib"] * 1024 if "flash_kib" in table else None,
        sensor=SensorPins(**table["sensor"]),
    )
