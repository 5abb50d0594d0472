"""Texas Instruments ADS1298 (and ADS1294, ADS1296): biopotentials, 24 bits a channel.

The chip has no FIFO and no sample counter. Each DRDY edge is answered with one RDATA, which the
next conversion cannot corrupt, and frames that went unread are counted by the clock.
"""

from array import array
from time import sleep_ms, sleep_us, ticks_us  # type: ignore[attr-defined]

import micropython
from micropython import const

from midge import MidgeError
from midge_device.capture import Source, listen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from midge_device.capture import Capture

    ptr8 = bytearray
    ptr32 = array[int]

_RESET = const(0x06)
_START = const(0x08)
_STOP = const(0x0A)
_SDATAC = const(0x11)
_RDATA = const(0x12)
_RREG = const(0x20)
_WREG = const(0x40)
_CONFIG1 = const(0x01)  # to LOFF_SENSN, 16 registers that are written together
_CONFIG4 = const(0x17)

# Each is in the order of its register field's codes.
_RATES = const((16000, 8000, 4000, 2000, 1000, 500))  # from code 1; 32000 has other frames
_GAINS = const((6, 1, 2, 3, 4, 8, 12))
_INPUTS = const(("electrodes", "shorted", "drive", "supply", "temperature", "test"))
_REFERENCES = const((2.4, 4))

# Words of ADS1298._clock. A step is 1/256 us.
_PERIOD = const(0)  # in steps, which is also the time of 256 frames in us
_CREEP = const(1)  # steps by which one slow handler may move the estimate of the edges
_THEN = const(2)  # ticks_us at the last read
_SINCE = const(3)  # steps from the last edge that is accounted for to that read
_MISSED = const(4)  # frames lost since the last one that was used
_ANCHOR = const(5)  # ticks_us at an edge, and edges since then: these measure the period
_EDGES = const(6)
_STAGE = const(7)  # 0 before the first frame, 1 until the period is measured, then 2
_TICKS = const(0x3FFFFFFF)


class ADS1298(Source):
    """The chip needs `spi` to itself, because any traffic on the bus clears DRDY.

    `cs`, `drdy` and `reset` are Pins. The keywords are those of `configure`.
    """

    name = "ads1298"
    unit = "V"
    typecode = "i"

    def __init__(
        self, spi: "Any", cs: "Any", drdy: "Any", reset: "Any" = None, **settings: "Any"
    ) -> None:
        self._spi, self._cs, self._drdy, self._reset = spi, cs, drdy, reset
        self.simulated = hasattr(spi, "simulated")
        spi.init(baudrate=4_000_000, polarity=0, phase=1)  # commands need no pauses up to 4 MHz
        cs.init(cs.OUT, value=1)
        drdy.init(drdy.IN)
        self.reset()
        self.configure(**settings)

    def reset(self) -> None:
        """Reset the chip and read `identity`. Call `configure` next."""
        self.stop()
        for _ in range(20):  # from cold, the chip may need a second
            if self._reset:
                self._reset.init(self._reset.OUT, value=0)
                sleep_us(3)
                self._reset(1)
                sleep_us(20)
            for command in (_SDATAC, _RESET, _SDATAC):
                self._command(command)
            self.identity = self.read_registers(0, 1)[0]
            if self.identity & 0xBC == 0x90 and self.identity & 3 < 3:
                self._inputs = 4 + 2 * (self.identity & 3)
                return
            sleep_ms(60)
        raise MidgeError(
            "no ADS1298 (ID 0x%02x): check power, SCLK, DIN, DOUT and CS, and that PWDN, RESET "
            "and CLKSEL are high" % self.identity
        )

    def configure(
        self,
        rate: int = 2000,
        gain: int = 6,
        channels: int = 0,
        reference: float = 2.4,
        right_leg_drive: bool = True,
        lead_off: bool = True,
        signal: str = "electrodes",
    ) -> None:
        """Stop, write every setting and read it back. `channels` keeps the first so many."""
        self.stop()
        channels = channels or self._inputs
        used = (2 << _code("channels", channels, range(1, self._inputs + 1))) - 1
        wired = used if signal == "electrodes" else 0
        driven = wired if right_leg_drive else 0
        sensed = wired if lead_off else 0
        channel = _code("gain", gain, _GAINS) << 4 | _code("signal", signal, _INPUTS)
        self.write_registers(
            _CONFIG1,
            [
                0x81 + _code("rate", rate, _RATES),  # high resolution
                0x10 if signal == "test" else 0,
                0xC0 | _code("reference", reference, _REFERENCES) << 5 | (0x0C if driven else 0),
                0x03 if sensed else 0,  # 6 nA, DC
            ]
            + [channel] * channels
            + [0x81] * (8 - channels)  # off and shorted
            + [driven, driven, sensed, sensed],
        )
        self.write_registers(_CONFIG4, [0x02 if sensed else 0])
        sleep_ms(150)  # for the reference to settle
        self.rate, self.channels = rate, channels
        self.scale = reference / (gain * 0x7FFFFF)
        self._sensed = sensed

    def read_registers(self, address: int, count: int) -> bytearray:
        """Only while stopped."""
        reply = bytearray(2 + count)
        self._transfer(bytes((_RREG + address, count - 1)) + bytes(count), reply)
        return reply[2:]

    def write_registers(self, address: int, values: "list[int]") -> None:
        """Write, and check by reading back. Only while stopped."""
        message = bytes([_WREG + address, len(values) - 1] + values)
        self._transfer(message, bytearray(len(message)))
        for wanted, found in zip(values, self.read_registers(address, len(values))):
            # Not ours to set: a disputed bit of CONFIG2, RLD_STAT and the GPIO levels.
            loose = {0x02: 0x40, 0x03: 0x01, 0x14: 0xF0}.get(address, 0)
            if (wanted ^ found) & ~loose and not 5 + self._inputs <= address < 13:
                raise MidgeError(
                    "ADS1298 register 0x%02x reads 0x%02x, not 0x%02x: check DIN, the ground and "
                    "the length of the wires" % (address, found, wanted)
                )
            address += 1

    def start(self, capture: "Capture") -> None:
        """Time 256 frames, which gives `true_rate`, and then begin to deliver."""
        self._capture: "Capture | None" = None
        self._request = bytes((_RDATA,)) + bytes(3 + 3 * self.channels)
        self._frame = bytearray(len(self._request))
        self._counts = array("i", range(self.channels))
        period = 256_000_000 // self.rate
        # Until the period is measured, follow a clock that is up to 3% slow.
        clock = self._clock = array("i", (period, period >> 5, 0, 0, 0, 0, 256, 0))
        self._command(_START)
        self._transfer(self._request, self._frame)  # clears a DRDY left from an earlier run
        self._listening = True
        listen(self._drdy, self._on_ready, self._drdy.IRQ_FALLING)
        for _ in range(1000):
            sleep_ms(4)
            if clock[_STAGE] == 2 and not clock[_MISSED]:
                self.true_rate = 256e6 / clock[_PERIOD]
                self._capture = capture
                return
        self.stop()
        raise MidgeError(
            "cannot follow the ADS1298: check DRDY and DOUT and that START is low, "
            "or lower the rate"
        )

    def stop(self) -> None:
        self._drdy.irq(None)
        self._listening = False
        self._command(_STOP)

    def _on_ready(self, drdy: "Any") -> None:
        now = ticks_us()
        if drdy() or not self._listening:  # a soft handler that waited in the queue too long
            return
        frame = self._frame
        self._transfer(self._request, frame)
        missed = _count_missed(self._clock, now & _TICKS, frame)
        if missed >= 0 and self._capture:
            lead_off = _unpack(self._counts, frame, self.channels)
            self._capture.put(self._counts, missed, lead_off & self._sensed)

    def _command(self, command: int) -> None:
        self._transfer(bytes((command,)), bytearray(1))
        sleep_us(10)  # RESET takes longest: 18 chip clocks

    def _transfer(self, message: bytes, reply: bytearray) -> None:
        self._cs(0)
        self._spi.write_readinto(message, reply)
        sleep_us(3)  # 4 chip clocks before CS rises
        self._cs(1)


def _code(setting: str, value: object, choices: "Any") -> int:
    choices = tuple(choices)
    if value not in choices:
        raise MidgeError("ADS1298 %s must be one of %r" % (setting, choices))
    return int(choices.index(value))


@micropython.viper  # type: ignore[untyped-decorator]
def _count_missed(clock: ptr32, now: int, frame: ptr8) -> int:
    """Frames lost before the one read at `now`, or -1 if this one cannot be used.

    Handlers run late and never early, so the edges are placed by the promptest of them.
    """
    period = clock[_PERIOD]
    elapsed = (now - clock[_THEN]) & _TICKS
    clock[_THEN] = now
    laps = elapsed // period  # of 256 frames, taken out so that steps fit 31 bits
    late = clock[_SINCE] + ((elapsed - laps * period) << 8)
    edges = (late + (period >> 2)) // period
    late -= edges * period
    edges += laps << 8
    if clock[_STAGE] == 0:
        clock[_STAGE] = 1
        edges = 0
    if edges == 0:  # yet DRDY was low, so there has just been an edge
        edges = 1
        late = 0
    usable = frame[1] >> 4 == 0xC  # every status word begins 1100
    jitter = elapsed - (period >> 8)
    tolerance = (period >> 14) + 1  # in us: 1/64 of a period
    if late < 0 and edges > 1 and (jitter > tolerance or jitter + tolerance < 0):
        # After a gap, and so near an edge that this frame could be from either side of it.
        # The doubt ends with the first read that is clearly after an edge, or a period after this.
        usable = False
        edges -= 1
        late += period
    else:
        late = late - clock[_CREEP] if late > clock[_CREEP] else 0
    clock[_SINCE] = late

    counted = clock[_EDGES] + edges
    if counted >= 256:
        edge = (now - (late >> 8)) & _TICKS
        if counted == 256 and edges == 1 and usable:
            clock[_PERIOD] = (edge - clock[_ANCHOR]) & _TICKS
            clock[_CREEP] = period >> 9
            clock[_STAGE] = 2
        clock[_ANCHOR] = edge
        counted = 0 if edges == 1 and usable else 256
    clock[_EDGES] = counted

    missed: int = (clock[_MISSED] + edges) & _TICKS
    if not usable:
        clock[_MISSED] = missed
        return -1
    clock[_MISSED] = 0
    return missed - 1


@micropython.viper  # type: ignore[untyped-decorator]
def _unpack(counts: ptr32, frame: ptr8, channels: int) -> int:
    """Convert the big-endian 24-bit words, and return the channels with either electrode off."""
    at = 4
    for channel in range(channels):
        word = frame[at] << 16 | frame[at + 1] << 8 | frame[at + 2]
        counts[channel] = (word ^ 0x800000) - 0x800000
        at += 3
    status = frame[1] << 16 | frame[2] << 8 | frame[3]
    return (status >> 12 | status >> 4) & 255
