"""Keeping what a board has learned from being lost to a new model."""

from pathlib import Path
from tempfile import TemporaryDirectory

from midge import MidgeError, overlay
from midge_desktop.board import storage
from midge_desktop.board.description import Description
from midge_desktop.board.link import Link
from midge_desktop.deploy.bundle import DEPLOYED, Bundle

# The container's table of sections, found without the library, which may be missing or stale.
_HAS_TAG = """
    with open(_path, "rb") as _f:
        _count = int.from_bytes(_f.read(16)[6:8], "little")
        print(any(_f.read(16)[:4] in _tags for _ in range(_count)))
    """
_CHOICES = "deploy under another --name, or let it go with --forget"


def overlays(link: Link, model_path: str) -> list[str]:
    """The board's files that hold what this model has learned."""
    return sorted({model_path + slot for slot in overlay.SLOTS} & set(storage.names(link)))


def fetch(link: Link, model_path: str, copy: Path) -> bool:
    """Put the board's overlays beside `copy`. Whether the one in use changes anything."""
    for path in overlays(link, model_path):
        Path(f"{copy}{path.removeprefix(model_path)}").write_bytes(link.get(path))
    whole, damaged = overlay.survey(str(copy))
    if damaged:
        raise MidgeError(
            f"the board's {model_path}{damaged[0].removeprefix(str(copy))} is damaged: delete it "
            "with `mpremote rm`, which leaves an earlier model or the factory's"
        )
    return bool(whole and whole[-1][2])


def check_nothing_is_lost(link: Link, board: Description, bundle: Bundle) -> bool:
    """Whether the board has learned something, which the new model will then use."""
    path = bundle.model_path
    with TemporaryDirectory() as folder:
        has_learned = fetch(link, path, copy := Path(folder, path))
        try:
            places = dict.fromkeys(bundle.loaded_sections) or None
            overlay.load(str(copy), bundle.fingerprint, places)
        except MidgeError:
            raise MidgeError(
                f"the board's {path} has learned things that the new one cannot use (it is another "
                f"model, lacks --learn, or freezes them): fetch them first with `midge pull`, "
                f"{_CHOICES}"
            ) from None
    # With ulab, a board can also train a model and save it whole.
    if board.ulab and path in storage.names(link):
        from_desktop = link.run(_HAS_TAG, _path=path, _tags=(b"EXEC", DEPLOYED))
        if from_desktop.strip() != "True":
            raise MidgeError(
                f"the board's {path} was not deployed there, and may have been trained on it: "
                f"fetch it first with `mpremote cp`, {_CHOICES}"
            )
    return has_learned
