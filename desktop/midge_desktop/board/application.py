"""What a board needs, beyond the engine, to turn a model's scores into live decisions."""

from midge.decisions import Decider
from midge.model import Model
from midge.peaks import Peaks
from midge_desktop.board import library


def modules(model: Model) -> list[str]:
    """By path under lib/. A rule that makes no sense is refused here, before it is copied."""
    rule = model.settings.get("decision")
    if rule is None:
        return []
    if "peaks" in rule:
        Peaks(model)
        return ["midge/decisions.py", "midge/peaks.py"]
    Decider(model.copy())
    if not (name := listener(model)):
        return ["midge/decisions.py"]
    driver = model.settings["sensor"].get("name")
    if driver not in ("ads1298", "iis3dwb"):
        driver = "sources"
    live = "__init__", "capture", driver, "listener", name.lower()
    shared = ["decisions", *["committing", "overlay"] * (name == "Monitor")]
    return [*(f"midge/{each}.py" for each in shared), *(f"midge_device/{each}.py" for each in live)]


def files(model: Model, architecture: str | None) -> dict[str, bytes]:
    return library.compiled(architecture, modules(model))


def listener(model: Model) -> str | None:
    """The class that runs this model on its sensor, if it has one."""
    if not {"sensor", "decision"} <= model.settings.keys():
        return None
    return "Monitor" if model.settings["decision"].get("snapshots") else "Decoder"
