"""The options that `compile`, `profile` and `deploy` share."""

from argparse import ArgumentParser, Namespace

from midge import MidgeError
from midge.model import Model
from midge_desktop.board import definitions
from midge_desktop.compiler import NativeBuild, compile_model
from midge_desktop.compiler.schedules import BYTE_PRICES
from midge_desktop.compiler.targets import TARGETS, find_target

TARGET_HELP = f"{', '.join(TARGETS)}, or a board's name"


def add_compile_options(parser: ArgumentParser) -> None:
    parser.add_argument("--learn", action="store_true", help="compile the training step too")
    parser.add_argument(
        "--optimize", choices=BYTE_PRICES, default="speed", help="what to favour (default: speed)"
    )


def build_for(model: Model, args: Namespace) -> NativeBuild:
    """For a named board, the fastest code that fits its heap."""
    find_target(args.target)  # refuses an unknown name
    board = None if args.target in TARGETS else definitions.find(args.target)
    limit = board.heap_bytes if board else None
    build = compile_model(
        model, args.target, learn=args.learn, optimize=args.optimize, ram_limit=limit
    )
    if board and build.ram_bytes > board.heap_bytes:
        raise MidgeError(
            f"the model needs {build.ram_bytes:,} bytes of heap and {board.name} has "
            f"{board.heap_bytes:,}: quantize or prune it"
        )
    return build
