# Freezes the library into a MicroPython firmware, where its code takes no heap. Add to your
# board's manifest.py: include("path/to/midge/boards/manifest.py")
import json

# MicroPython's build supplies `metadata` and `module`, and runs this file in its own folder.
metadata(description="Neural networks that run and keep learning on MicroPython boards")  # noqa: F821

for folder in "../shared", "../device":
    with open(folder + "/package.json") as file:
        for name, _ in json.load(file)["urls"]:
            module(name, base_path=folder)  # noqa: F821
