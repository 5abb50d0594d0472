"""Copying so that the board's previous model works whenever the cable is pulled.

New files go to a folder of their own, where they can be tried. One short command, which the board
finishes by itself, then renames them into place, the model file last.
"""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tqdm import tqdm

from midge import MidgeError
from midge_desktop.board import storage
from midge_desktop.board.description import Description, describe
from midge_desktop.board.link import BoardError, Link
from midge_desktop.deploy.bundle import Bundle
from midge_desktop.deploy.placement import place_library

FOLDER = "midge-new"

_BLOCKS_PER_FOLDER = 2  # on littlefs; FAT takes one
_SWITCH = """
    import micropython, os
    micropython.kbd_intr(-1)
    for _old, _new in _steps:
        os.rename(_old, _new) if _new else os.remove(_old)
    if hasattr(os, "sync"): os.sync()
    """


@dataclass(frozen=True)
class Stage:
    """A bundle on a board, ready to be tried. What the board had already was not copied."""

    link: Link
    bundle: Bundle
    model_path: str  # to load for a trial
    library_folder: str | None  # to put first on sys.path for a trial
    library_moves: dict[str, str]
    shadows: list[str]
    model_moves: dict[str, str]
    copied_bytes: int

    def switch(self, remove: Iterable[str] = ()) -> None:
        """Put the files in place. `remove` goes just before the model is replaced."""
        for folder in {posixpath.dirname(path) for path in self.library_moves.values()}:
            self.link.make_folder(folder)
        removals = [(path, "") for path in (*self.shadows, *remove)]
        steps = [*self.library_moves.items(), *removals, *self.model_moves.items()]
        self.link.run("_steps = []")
        for step in steps:  # one at a time, because parsing takes many times their size in heap
            self.link.run(f"_steps.append({step!r})")
        self.link.run(_SWITCH)


@contextmanager
def staged(link: Link, board: Description, bundle: Bundle) -> Iterator[Stage]:
    """Copy what the board lacks, if it fits. Whatever is not switched in is removed again."""
    place = place_library(link, board, bundle.library_files)
    library_folder = posixpath.join(place.folder, FOLDER)
    _clear(link, library_folder)  # from a copy that was cut short

    library = {posixpath.join(place.folder, path): data for path, data in place.files.items()}
    library_moves, model_moves = {}, {}
    # A package cannot be imported from two folders, nor a model from apart from its module.
    if place.shadows or storage.differing(link, library):
        library_moves = {
            f"{library_folder}/{path}": posixpath.join(place.folder, path) for path in place.files
        }
    if storage.differing(link, bundle.model_files):
        model_moves = {f"{FOLDER}/{path}": path for path in bundle.model_files}
    contents = library | bundle.model_files
    files = {path: contents[final] for path, final in (library_moves | model_moves).items()}
    _check_room(describe(link), files)
    try:
        _copy(link, files)
        yield Stage(
            link,
            bundle,
            f"{FOLDER}/{bundle.model_path}" if model_moves else bundle.model_path,
            library_folder if library_moves else None,
            library_moves,
            place.shadows,
            model_moves,
            sum(map(len, files.values())),
        )
    except BaseException:
        with suppress(MidgeError):  # if the board has gone, the next deployment does this
            link.reset()  # its heap may be full
            _clear(link, library_folder)
        raise
    _clear(link, library_folder)


def _clear(link: Link, library_folder: str) -> None:
    for folder in library_folder, FOLDER:
        if FOLDER in storage.names(link, posixpath.dirname(folder)):
            storage.remove(link, [*storage.listing(link, folder), f"{folder}/"])


def _check_room(board: Description, files: dict[str, bytes]) -> None:
    folders = {posixpath.dirname(path) for path in files}
    # Each folder is made twice, once to stage in and once in its place.
    blocks = 2 * _BLOCKS_PER_FOLDER * len(folders)
    blocks += sum(-(-len(data) // board.block_bytes) for data in files.values())
    if (needed := blocks * board.block_bytes) > board.free_flash:
        raise MidgeError(
            f"the copy needs {needed:,} bytes of flash and the board has {board.free_flash:,} "
            "free: make room with `mpremote rm` (a model that is being replaced stays until the "
            "new one has passed its check), or use a smaller model. Nothing was copied"
        )


def _copy(link: Link, files: dict[str, bytes]) -> None:
    total = sum(map(len, files.values()))
    style = {"unit": "B", "unit_scale": True, "leave": False, "disable": None, "delay": 1}
    with tqdm(None, "copying", total, **style) as bar:
        for path, data in files.items():
            try:
                link.put(path, data, bar.update)
            except BoardError as error:
                raise MidgeError(
                    f"the board could not write {path} ({error.kind}: {error.reason}): "
                    "if its flash is full, make room with `mpremote rm`. Its files are as they were"
                ) from error
    if damaged := storage.differing(link, files):
        raise MidgeError(f"{damaged[0]} arrived damaged: check the cable, and deploy again")
