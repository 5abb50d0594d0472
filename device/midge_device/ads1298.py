"""Texas Instruments ADS1298 (and ADS1294, ADS1296): biopotentials, 24 bits a channel.

The chip has no FIFO and no sample counter. Each DRDY edge is answered with one RDATA, which the
next conversion cannot corrupt, and frames that went unread are counted by the clock.
"""

from array import array
from time import sleep_ms, sleep_us, ticks_us  # type: ignore[attr-defined]

import micropython
from micropython import const

from midge import MidgeError
from midge_device.capture import Source, commit, listen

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

# Words of the handler's state. A step is 1/256 us.
_PERIOD = const(0)  # in steps, which is also the time of 256 frames in us
_CREEP = const(1)  # steps by which one slow handler may move the estimate of the edges
_THEN = const(2)  # ticks_us at the last read
_SINCE = const(3)  # steps from the last edge that is accounted for to that read
_MISSED = const(4)  # frames lost since the last one that was used
_ANCHOR = const(5)  # ticks_us at an edge, and edges since then: these measure the period
_EDGES = const(6)
_STAGE = const(7)
_CHANNELS = const(8)
_SENSED = const(9)  # the channels with lead-off sensing

_STARTING = const(0)
_TIMING = const(1)
_DELIVERING = const(2)
_LONGEST_GAP = const(0x3FFFFF)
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
        self._cs, self._drdy, self._reset = cs, drdy, reset
        self._exchange = spi.write_readinto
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
        period = 256_000_000 // self.rate
        # Until the period is measured, follow a clock that is up to 3% slow.
        state = array("i", (period, period >> 5, 0, 0, 0, 0, 256, 0, self.channels, self._sensed))
        request = bytes((_RDATA,)) + bytes(3 + 3 * self.channels)
        frame = bytearray(len(request))
        bus = [self._cs, self._exchange, request, frame]
        self._kit: "list[Any]" = [0, state, capture.ring, capture.state] + bus
        self._command(_START)
        self._transfer(request, frame)  # clears a DRDY left from an earlier run
        self.soft = listen(self._drdy, self._on_ready, self._drdy.IRQ_FALLING)
        for _ in range(1000):
            sleep_ms(4)
            if state[_STAGE] == _DELIVERING:
                self.true_rate = 256e6 / state[_PERIOD]
                return
        self.stop()
        raise MidgeError(
            "cannot follow the ADS1298: check DRDY and DOUT and that START is low, "
            "or lower the rate"
        )

    def stop(self) -> None:
        self._drdy.irq(None)
        self._kit = []
        self._command(_STOP)

    @micropython.viper
    def _on_ready(self, drdy):  # type: ignore[no-untyped-def]
        """Each look-up and each call of bytecode is dear, hence viper and the one list."""
        now = ticks_us()
        kit = self._kit
        if drdy() or not kit:  # a soft handler that waited in the queue too long
            return
        at, state, ring, ring_state, cs, exchange, request, frame = kit
        cs(0)
        exchange(request, frame)
        sleep_us(3)  # 4 chip clocks before CS rises
        cs(1)
        mark = int(_decode(state, frame, at, ring, now))
        if mark >= 0:
            kit[0] = commit(ring_state, mark >> 8, mark)

    def _command(self, command: int) -> None:
        self._transfer(bytes((command,)), bytearray(1))
        sleep_us(10)  # RESET takes longest: 18 chip clocks

    def _transfer(self, message: bytes, reply: bytearray) -> None:
        self._cs(0)
        self._exchange(message, reply)
        sleep_us(3)  # 4 chip clocks before CS rises
        self._cs(1)


def _code(setting: str, value: object, choices: "Any") -> int:
    choices = tuple(choices)
    if value not in choices:
        raise MidgeError("ADS1298 %s must be one of %r" % (setting, choices))
    return int(choices.index(value))


@micropython.viper  # type: ignore[untyped-decorator]
def _decode(state: ptr32, frame: ptr8, at: int, ring: ptr32, now: int) -> int:
    """Unpack the frame read at `now` into the ring, and work out how many went unread before it.

    Returns that number << 8 | the channels with an electrode off, or -1 if it is not to be used.
    Handlers run late and never early, so the DRDY edges are placed by the promptest of them.
    """
    period = state[_PERIOD]
    elapsed = (now - state[_THEN]) & _TICKS
    state[_THEN] = now & _TICKS
    laps = 0  # of 256 frames, taken out so that steps fit 31 bits
    if elapsed >= period:
        laps = elapsed // period
    late = state[_SINCE] + ((elapsed - laps * period) << 8)
    edges = (late + (period >> 2)) // period
    late -= edges * period
    edges += laps << 8
    if state[_STAGE] == _STARTING:
        state[_STAGE] = _TIMING
        edges = 0
    if edges == 0:  # yet DRDY was low, so there has just been an edge
        edges = 1
        late = 0
    usable = frame[1] >> 4 == 0xC  # every status word begins 1100
    if edges > 1 and late < 0:
        # After a gap, and so near an edge that this frame could be from either side of it. The
        # doubt ends with a read that is clearly after an edge, or a period (to 1/64) after this.
        jitter = elapsed - (period >> 8)
        if jitter > (period >> 14) + 1 or jitter < -1 - (period >> 14):
            usable = False
            edges -= 1
            late += period
    late = late - state[_CREEP] if late > state[_CREEP] else 0
    state[_SINCE] = late

    missed: int = (state[_MISSED] + edges) & _LONGEST_GAP
    counted = state[_EDGES] + edges
    if counted >= 256:
        edge = (now - (late >> 8)) & _TICKS
        prompt = edges == 1 and usable
        if counted == 256 and prompt:
            state[_PERIOD] = (edge - state[_ANCHOR]) & _TICKS
            state[_CREEP] = period >> 9
            if state[_STAGE] == _TIMING:
                state[_STAGE] = _DELIVERING
                missed = 1
        state[_ANCHOR] = edge
        counted = 0 if prompt else 256
    state[_EDGES] = counted
    if not usable or state[_STAGE] != _DELIVERING:
        state[_MISSED] = missed
        return -1
    state[_MISSED] = 0

    byte = 4
    end = at + state[_CHANNELS]
    while at < end:  # big-endian, 24 bits, two's complement
        ring[at] = ((frame[byte] ^ 128) - 128) << 16 | frame[byte + 1] << 8 | frame[byte + 2]
        byte += 3
        at += 1
    status = frame[1] << 16 | frame[2] << 8 | frame[3]
    lead_off: int = (status >> 12 | status >> 4) & state[_SENSED]
    missed = (missed - 1) & _LONGEST_GAP
    return missed << 8 | lead_off
