"""Where a board imports the library from, and which of its files there need replacing."""

import posixpath
from dataclasses import dataclass

from midge import MidgeError
from midge_desktop.board import library, storage
from midge_desktop.board.description import Description
from midge_desktop.board.link import Link


@dataclass(frozen=True)
class Placement:
    folder: str  # an entry of sys.path
    files: dict[str, bytes]  # by path under it; none if the firmware holds the library
    shadows: list[str]  # source files that would be imported instead of those
    present: set[str]  # what the packages' folders hold now, by path under it


def place_library(link: Link, board: Description, needed: dict[str, bytes]) -> Placement:
    """`needed`, and every other module of the library that is there, so that versions agree."""
    folder = _import_folder(link, board)
    if folder == ".frozen" or _in_romfs(folder):
        return Placement("", {}, [], set())
    present = {
        path.removeprefix(folder).lstrip("/")
        for package in library.PACKAGES
        for path in storage.listing(link, posixpath.join(folder, package))
    }
    sources = [name for name in library.sources() if {name, f"{name[:-3]}.mpy"} & present]
    others = library.compiled(board.architecture, sources)
    files = {path.removeprefix("lib/"): data for path, data in others.items()}
    shadows = [posixpath.join(folder, name) for name in sources if name in present]
    return Placement(folder, files | needed, shadows, present)


def _import_folder(link: Link, board: Description) -> str:
    """The first entry of sys.path that has the library, or else is a lib folder."""
    for folder in board.search_path:
        if folder == ".frozen":
            if board.frozen_library:
                return folder
            continue
        names = storage.names(link, folder)
        if "midge" in names:
            return folder
        if folder.endswith("/lib") and not _in_romfs(folder):
            return folder
        if hiding := {"midge.py", "midge.mpy"}.intersection(names):
            path = posixpath.join(folder, min(hiding))
            raise MidgeError(f"the board's file {path} hides the midge library: rename it")
    return ""


def _in_romfs(folder: str) -> bool:
    return f"{folder}/".startswith("/rom/")
