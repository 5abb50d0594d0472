"""What capture costs, and the sample rates that each family of boards sustains in simulation.

Instructions are counted only if MIDGE_TEST_PORT is MicroPython on an emulated Cortex-M4.
Otherwise the simulation is charged the budgets below.
"""

import os
from dataclasses import dataclass

from midge_desktop.board import library, storage, timing
from midge_desktop.board.description import describe
from midge_desktop.board.link import Link
from midge_desktop.board.virtual import VirtualBoard

FAMILIES = "stm32", "rp2040", "rp2350", "esp32"
SLICES_US = 10_000, 1000, 250, 100
DECISIONS = 20  # one every 50 ms, each with 10 ms of inference


@dataclass(frozen=True)
class Chip:
    name: str
    usual_rate: int
    rates: tuple[int, ...]
    frames: int  # for each call of the handler
    transfers: int  # likewise
    budgets: tuple[int, int]  # instructions a frame, in the handler and in `read`


CHIPS = (
    Chip("ads1298", 2000, (500, 1000, 2000, 4000, 8000, 16000), 1, 1, (5000, 500)),
    Chip("iis3dwb", 26667, (26667,), 64, 3, (600, 100)),
)

_SIMULATE = """
from midge import MidgeError
from midge_device import simulator
board = simulator.install(family)
from machine import SPI, Pin
from midge_device.capture import Capture
driver = __import__("midge_device." + name, None, None, ["*"])
simulated = __import__("midge_device.simulator." + name, None, None, ["*"])
board.attach(getattr(simulated, "Simulated" + name.upper())())
settings = {"rate": rate} if name == "ads1298" else {}
sensor = getattr(driver, name.upper())(SPI(1), Pin("CS"), Pin("IRQ"), **settings)
capture = Capture(sensor, rate // 20)
block = capture.new_block()
"""

_DECIDE = """
def decide():
    capture.start()
    began = board.now, board.handler_time, board.bus_time
    for _ in range(decisions):
        if not capture.read(block):
            return None
        board.run_native(read_instructions * capture.hop / board.family.mips)
        for _ in range(10_000 // slice_us):
            board.run_native(slice_us)
    elapsed = board.now - began[0]
    # A backlog that grows would overflow the ring sooner or later.
    if capture.lost or elapsed > (decisions + 1) * 50_000_000:
        return None
    return (board.handler_time - began[1]) / elapsed, (board.bus_time - began[2]) / elapsed
try:
    result = decide()
except MidgeError:
    result = None
"""

# The simulator starts the driver. Then each call into the port is replaced by one to a built-in
# function, so that the call is counted and the transfer is not.
_ISOLATE = """
import gc, sys
capture = Capture(sensor, rate // 20, room)
capture.start()
capture.wait(5 * capture.hop)
capture.read(block)
gc.threshold(-1)
del sys.modules["time"]  # back to the real clock
sys.modules["midge_device.capture"].ticks_ms = __import__("time").ticks_ms
low = sensor._int1 = bool
sensor._cs = abs
if name == "ads1298":
    then = sensor._kit[1][2]
    driver.sleep_us, driver.ticks_us = abs, iter(range(then + 500, 1 << 29, 500)).__next__
    sensor._kit[4:6] = [abs, {}.get]
    handler = sensor._on_ready
else:
    sensor._spi = type("Bus", (), {})()
    sensor._spi.write = sensor._spi.readinto = len
    # FIFO levels: a burst's worth, and then none. `_level` is counted apart.
    sensor._level, level = iter([66, 0] * 200).__next__, sensor._level
    handler = sensor._drain
"""


def count_instructions(link: Link, chip: Chip) -> tuple[float, float]:
    """For each frame: in the handler, and in `Capture.read`."""
    link.reset()
    calls, rate = 200, chip.usual_rate
    room = calls * chip.frames + 6 * rate // 20  # frames: the handler's, and a few blocks to read
    link.run(_SIMULATE + _ISOLATE, name=chip.name, family="stm32", rate=rate, room=room)
    read = timing.instructions(link, "capture.read(block)", 4)
    waiting = link.eval("capture.waiting()")
    handler = timing.instructions(link, "handler(low)", calls)
    assert link.eval("capture.waiting()") == waiting + calls * chip.frames, "frames were refused"
    if chip.name == "iis3dwb":
        handler += 2 * timing.instructions(link, "level()", calls)
    return handler / chip.frames, read / link.eval("capture.hop")


def sustained(
    link: Link, chip: Chip, costs: tuple[float, float], family: str, slice_us: int
) -> str:
    """The highest rate with no loss, and the shares of time that handlers and the bus then take."""
    best = "none"
    for rate in chip.rates:
        link.reset()
        link.run(_SIMULATE, name=chip.name, family=family, rate=rate)
        link.run(
            "board.instructions_per_transfer = work" + _DECIDE,
            work=costs[0] * chip.frames / chip.transfers,
            read_instructions=costs[1],
            slice_us=slice_us,
            decisions=DECISIONS,
        )
        if (shares := link.eval("result")) is None:
            break
        best = f"{rate} ({shares[0]:.0%}, {shares[1]:.0%})"
    return best


def main() -> None:
    costs: dict[str, tuple[float, float]] = {chip.name: chip.budgets for chip in CHIPS}
    source = "budget"
    if port := os.environ.get("MIDGE_TEST_PORT"):
        with Link(port) as link:
            if timing.counts_instructions(link):
                _install(link)
                costs = {chip.name: count_instructions(link, chip) for chip in CHIPS}
                source = "emulated Cortex-M4"
    with VirtualBoard(heap_bytes=1024 * 1024) as board, Link(board.port) as link:
        _install(link)
        for chip in CHIPS:
            handler, read = costs[chip.name]
            print(
                f"\n{chip.name}, instructions a frame ({source}): "
                f"{handler:.0f} in the handler, {read:.0f} in read"
            )
            print("SIMULATED rate in Hz with no loss (time in handlers, of which on the bus)")
            print(f"{'slice':8}", *(f"{f'{us} us':>20}" for us in SLICES_US))
            for family in FAMILIES:
                cells = (sustained(link, chip, costs[chip.name], family, us) for us in SLICES_US)
                print(f"{family:8}", *(f"{cell:>20}" for cell in cells), flush=True)


def _install(link: Link) -> None:
    files = library.compiled(describe(link).architecture)
    for name in storage.differing(link, files):
        link.put(name, files[name])


if __name__ == "__main__":
    main()
