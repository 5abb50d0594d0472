"""`midge board`."""

import argparse
import re
import shlex
import signal
from pathlib import Path

from platformdirs import user_data_path

from midge import MidgeError
from midge_desktop.board import definitions
from midge_desktop.board.interpreters import NATIVE_HOST
from midge_desktop.board.virtual import DEFAULT_FLASH_BYTES, DEFAULT_HEAP_BYTES, VirtualBoard
from midge_desktop.recording import simulated


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=user_data_path("midge") / "board",
        help="where the board keeps its files (default: %(default)s)",
    )
    parser.add_argument("--heap", type=_size, help="heap size, such as 150k (default: 256k)")
    parser.add_argument("--flash", type=_size, help="filesystem size (default: 16M)")
    parser.add_argument("--like", metavar="BOARD", help="take heap and flash sizes from this board")
    parser.add_argument(
        "--ulab",
        action="store_true",
        default=not NATIVE_HOST,
        help="run the WebAssembly build: it has ulab, but no native code and no heap limit",
    )
    simulated.add_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.ulab and args.heap is not None:
        raise MidgeError("the WebAssembly build's heap cannot be limited: leave --heap out")
    heap, flash = DEFAULT_HEAP_BYTES, DEFAULT_FLASH_BYTES
    if args.like:
        like = definitions.find(args.like)
        heap, flash = like.heap_bytes, like.flash_bytes or flash
    heap = heap if args.heap is None else args.heap
    flash = flash if args.flash is None else args.flash
    simulated.apply_options(args)
    board = VirtualBoard(args.folder, heap_bytes=heap, flash_bytes=flash, ulab=args.ulab)
    for ending in signal.SIGTERM, signal.SIGHUP:  # so that the interpreter is stopped too
        signal.signal(ending, signal.default_int_handler)
    with board:
        port = shlex.quote(board.port)
        kind = "ulab" if args.ulab else f"native code and a heap of {heap // 1024} KiB"
        print(board.port)
        print(f"MicroPython with {kind}. Its files are in {board.folder}. In another terminal:")
        print(f"  mpremote connect {port}\n  midge deploy MODEL --port {port}")
        if args.sensor:
            print(f"  midge record FOLDER LABEL... --port {port}  # a SIMULATED {args.sensor}")
        print("Ctrl-C stops the board.", flush=True)
        board.wait()


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+) ?(?:([km])i?)?b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size: write it like 150k or 2M")
    return int(match[1]) * {None: 1, "k": 1024, "m": 1024**2}[match[2]]
