"""`midge dequantize`: an int8 model as float32, so that it can be trained or pruned."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from midge import MidgeError
from midge_desktop import formats
from midge_desktop.cli import common
from midge_desktop.quantization.weights import dequantize, is_quantized


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path)
    add("-o", "--output", type=Path, required=True, metavar="MODEL")
    add("--force", action="store_true", help="replace the output if it exists")
    add("--json", action="store_true", help="report as JSON")


def run(args: Namespace) -> None:
    common.check_new_output(args.output, args.force, args.model)
    model = formats.load(args.model)
    if not is_quantized(model):
        raise MidgeError(f"{args.model} is float32 already: use it as it is")
    result = dequantize(model)
    common.tell(*formats.save(result, args.output))
    size = args.output.stat().st_size
    if args.json:
        common.print_json({"layers": len(result.layers), "bytes": size})
    else:
        print(f"{args.output}: {len(result.layers)} float32 layers, {size:,} bytes")
