"""Timing code on a board, by the board's own clock."""

import textwrap

from midge import MidgeError
from midge_desktop.board.link import Link

_TIMER = """
def _timed():
    import gc, time
    gc.collect()
    _start = time.ticks_us()
    for _ in range({repeats}):
{body}
    print(time.ticks_diff(time.ticks_us(), _start))
_timed()
del _timed
"""


def microseconds(link: Link, code: str, repeats: int = 1, timeout: float = 600) -> float:
    """The mean time of `code`, which may read the board's globals, less that of the loop."""

    def total(statements: str) -> int:
        body = textwrap.indent(textwrap.dedent(statements), " " * 8)
        return int(link.run(_TIMER.format(repeats=repeats, body=body), timeout).split()[-1])

    return (total(code) - total("pass")) / repeats


def counts_instructions(link: Link) -> bool:
    """Whether this is MicroPython's qemu port, which must be run with `-icount shift=0`."""
    return bool(link.eval("__import__('sys').platform") == "qemu")


def instructions(link: Link, code: str, repeats: int = 10) -> int:
    """The mean number of instructions that `code` executes, to within 2000 / `repeats`."""
    if not counts_instructions(link):
        raise MidgeError("only MicroPython under `qemu-system-arm -icount shift=0` counts them")
    return round(1000 * microseconds(link, code, repeats))  # each takes a nanosecond there
