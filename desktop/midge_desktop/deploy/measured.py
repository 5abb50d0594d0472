"""What a board has measured for a model's rule: a machine's baseline, and a wearer's efforts."""

from pathlib import Path
from tempfile import TemporaryDirectory

from midge import MidgeError, overlay
from midge.model import Model
from midge_desktop.board.link import Link
from midge_desktop.deploy.learned import overlays


def to_remove(link: Link, model: Model, model_path: str, forget: bool) -> list[str]:
    """The files that go when `model` comes.

    A baseline cannot be taken again once the machine has aged. So it stays for as long as it fits,
    even with `forget`, and otherwise goes only with `forget`.
    """
    key = model.settings.get("decision", {}).get("key", 0)
    baseline, effort = f"{model_path}.baseline", f"{model_path}.effort"
    stale = [] if _fits(link, baseline, key) else overlays(link, baseline)
    if stale and not forget:
        raise MidgeError(
            f"the board's {model_path} has a commissioning baseline that the new one cannot use "
            "(its sensor or front end differs): deploy under another --name, or let it go with "
            "--forget and commission again"
        )
    return stale + (overlays(link, effort) if forget or not _fits(link, effort, key) else [])


def _fits(link: Link, path: str, key: int) -> bool:
    with TemporaryDirectory() as folder:
        for slot in overlays(link, path):
            Path(folder, slot).write_bytes(link.get(slot))
        whole, _ = overlay.survey(str(Path(folder, path)))
    return all(owner == key for _, owner, _, _ in whole[-1:])
