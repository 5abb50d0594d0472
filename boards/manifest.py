# Freezes the library into a MicroPython firmware, where its code takes no heap. Add to your
# board's manifest.py: include("path/to/midge/boards/manifest.py")
import json

# MicroPython's build supplies `metadata` and `module`, and runs this file in its own folder.
metadata(description="Neural networks that run and keep learning on MicroPython boards")  # noqa: F821

with open("../package.json") as file:
    for name, source in json.load(file)["urls"]:
        module(name, base_path="../" + source.removesuffix(name))  # noqa: F821
