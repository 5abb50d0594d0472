"""The interpreter inside a virtual board: how to start it, and how to pass it Ctrl-C.

The other files of this folder run in that interpreter, not on the desktop.
"""

import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

from midge_desktop.board import interpreters

READY = b"\x06"  # printed by startup.py once the board's own filesystem is mounted
RESET_STATUS = 82  # the exit status of machine.reset()

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Firmware:
    folder: Path
    heap_bytes: int
    flash_bytes: int
    ulab: bool

    def command(self, scripts: list[str]) -> list[str]:
        """The command that boots, runs those of `scripts` that exist, and opens a REPL."""
        if self.ulab:
            programs = interpreters.node(), _HERE / "webassembly.mjs", interpreters.webassembly()
            startups = self._startup("/flash", scripts), self._startup("/flash", ["boot.py"])
            return [*map(str, programs), str(self.folder), *startups]
        heap = f"heapsize={self.heap_bytes}"
        startup = self._startup(str(self.folder), scripts)
        return [str(interpreters.native()), "-X", heap, "-i", "-c", startup]

    def interrupt(self, pid: int) -> bool:
        """Interrupt a running program. False: Ctrl-C is to be sent as an ordinary byte."""
        if self.ulab:
            return False
        # The unix port catches SIGINT only while it runs a program, and otherwise dies of it.
        # Hold it still while looking which is the case.
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        try:
            caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
            running = bool(caught and int(caught[1], 16) >> (signal.SIGINT - 1) & 1)
            if running:
                os.kill(pid, signal.SIGINT)
        finally:
            os.kill(pid, signal.SIGCONT)
        return running

    def _startup(self, root: str, scripts: list[str]) -> str:
        source = (_HERE / "flash.py").read_text() + (_HERE / "startup.py").read_text()
        filesystem = f"Flash(vfs.VfsPosix({root!r}), {self.flash_bytes})"
        source += f"start({filesystem}, {scripts!r}, {RESET_STATUS})"
        return f"exec({source!r}, {{}})"  # in a namespace that the REPL does not see
