"""Choosing a serial port, and saying why one cannot be opened."""

import os

from serial.tools.list_ports import comports

from midge import MidgeError


class LinkError(MidgeError):
    """The board cannot be reached, or has stopped answering."""


def choose(port: str | None) -> str:
    """The device for a port as mpremote names them. With none given: the only USB serial port."""
    if port not in (None, "auto") and not str(port).startswith("id:"):
        return str(port).removeprefix("port:")
    found = [each for each in sorted(comports()) if each.vid is not None]
    if port and port.startswith("id:"):
        found = [each for each in found if each.serial_number == port.removeprefix("id:")]
    if not found:
        raise LinkError(
            "no board found: plug one in with a data cable, or start `midge board` "
            "and give its port with --port"
        )
    if len(found) > 1:
        choices = ", ".join(f"{each.device} ({each.description})" for each in found)
        raise LinkError(f"several boards are connected: choose with --port among {choices}")
    return str(found[0].device)


def why_closed(port: str) -> LinkError:
    """mpremote reports a missing port, a forbidden one and a busy one alike."""
    if "://" in port:
        return LinkError(f"nothing answers at {port}: check the address")
    if not (os.path.exists(port) or any(each.device == port for each in comports())):
        return LinkError(
            f"there is no port {port}: check the cable, and see `mpremote connect list`"
        )
    if os.path.isfile(port) or os.path.isdir(port):
        return LinkError(f"{port} is not a serial port: see `mpremote connect list`")
    if os.name == "posix" and not os.access(port, os.R_OK | os.W_OK):
        return LinkError(
            f"no permission to use {port}: join the group that owns it "
            "(usually `sudo usermod -aG dialout $USER`) and log in again"
        )
    return LinkError(
        f"{port} is busy: close the program that has it open (mpremote, Thonny, an IDE)"
    )
