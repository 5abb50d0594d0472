"""`midge convert`: a model from one format into another."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from midge.layers.base import Quant
from midge_desktop import formats
from midge_desktop.cli import common


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="a model, known by its content")
    parser.add_argument("output", type=Path, metavar="OUT", help="its suffix chooses the format")
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")
    parser.add_argument("--json", action="store_true", help="report as JSON")


def run(args: Namespace) -> None:
    common.check_new_output(args.output, args.force, args.input)
    target = formats.output_format(args.output)
    model = formats.load(args.input)
    formats.save(model, args.output)
    source, size = formats.identify(args.input), args.output.stat().st_size
    ends = {
        "input": _describe(model.input_shape, model.input_quant),
        "output": _describe(model.output_shape, model.layers[-1].quant),
    }
    if args.json:
        report = {"from": source.name, "to": target.name, "layers": len(model.layers)}
        common.print_json(report | {"bytes": size} | ends)
        return
    print(f"{source.name} -> {args.output}: {len(model.layers)} layers, {size:,} bytes")
    for name, end in ends.items():
        print(f"{name + ':':7}", ", ".join(f"{key} {value}" for key, value in end.items()))


def _describe(shape: tuple[int, ...], quant: Quant | None) -> dict[str, object]:
    if quant is None:
        return {"type": "float32", "shape": shape}
    return {"type": "int8", "shape": shape, "scale": quant.scale, "zero_point": quant.zero_point}
