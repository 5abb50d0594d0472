"""The `time` module of a SIMULATED board. Ticks follow its clock, and wrap as a board's do."""

import time as _real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from midge_device.simulator.board import SimulatedBoard

board: "SimulatedBoard" = None  # type: ignore[assignment]  # set by `install`
_TICKS = 0x3FFFFFFF
_HALF = 0x20000000


def ticks_us() -> int:
    return board.ticks(1000)


def ticks_ms() -> int:
    return board.ticks(1_000_000)


def ticks_add(ticks: int, delta: int) -> int:
    return (ticks + delta) & _TICKS


def ticks_diff(later: int, earlier: int) -> int:
    difference = (later - earlier) & _TICKS
    return (difference & (_HALF - 1)) - (difference & _HALF)


def sleep_us(us: int) -> None:
    board.sleep(us, 1000)


def sleep_ms(ms: int) -> None:
    board.sleep(ms, 1_000_000)


def sleep(seconds: float) -> None:
    board.sleep(seconds, 1_000_000_000)


def __getattr__(name: str) -> object:
    return getattr(_real, name)
