# Runs inside the virtual board's MicroPython: a folder that behaves, and fills up, like flash.
import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

BLOCK = 512  # as on an STM32's FAT volume, every file and folder takes whole blocks
ENOSPC = 28
DIRECTORY = 0x4000
# Emscripten has its own numbers for ENOENT, EEXIST, ENOTDIR, EISDIR, ENOTEMPTY and EINVAL.
ERRNO = {44: 2, 20: 17, 54: 20, 31: 21, 55: 39, 28: 22} if sys.platform == "webassembly" else {}


def blocks(size: int) -> int:
    return (size + BLOCK - 1) // BLOCK


class Flash:
    def __init__(self, folder: "Any", size: int) -> None:
        self.folder = folder
        self.blocks = size // BLOCK
        self.cwd = "/"

    def mount(self, *_: object) -> None:
        pass

    umount = mount

    def absolute(self, path: str) -> str:
        """As on a board, the root is its own parent."""
        parts: list[str] = []
        for part in (path if path.startswith("/") else self.cwd + "/" + path).split("/"):
            if part == "..":
                del parts[-1:]
            elif part not in ("", "."):
                parts.append(part)
        return "/" + "/".join(parts)

    def call(self, name: str, path: str, *rest: str) -> "Any":
        try:
            return getattr(self.folder, name)(self.absolute(path), *rest)
        except OSError as error:
            number = error.args[0]
        raise OSError(ERRNO.get(number, number))

    def __getattr__(self, name: str) -> "Any":  # stat, mkdir, rmdir, remove
        return lambda path: self.call(name, path)

    def rename(self, old: str, new: str) -> None:
        self.call("rename", old, self.absolute(new))

    def chdir(self, path: str) -> None:
        self.call("chdir", path)
        self.cwd = self.absolute(path)

    def getcwd(self) -> str:
        return self.cwd

    def ilistdir(self, path: str) -> "Iterator[tuple[str, int, int, int]]":
        for name in sorted(entry[0] for entry in self.call("ilistdir", path)):
            status = self.call("stat", self.absolute(path) + "/" + name)
            kind = status[0] & 0xF000
            yield name, kind, 0, 0 if kind == DIRECTORY else status[6]

    def used(self, folder: str = "/") -> int:
        total = 0
        for entry in self.folder.ilistdir(folder):
            path = folder + entry[0]
            is_folder = entry[1] == DIRECTORY
            total += 1 + self.used(path + "/") if is_folder else blocks(self.folder.stat(path)[6])
        return total

    def statvfs(self, path: str) -> "tuple[int, ...]":
        free = max(self.blocks - self.used(), 0)
        return BLOCK, BLOCK, self.blocks, free, free, 0, 0, 0, 0, 255

    def open(self, path: str, mode: str) -> "Any":
        file = self.call("open", path, mode)
        if "r" in mode and "+" not in mode:
            return file
        return LimitedFile(self, file, blocks(self.call("stat", path)[6]))


class LimitedFile(io.IOBase):
    def __init__(self, flash: Flash, file: "Any", blocks: int) -> None:
        self.flash = flash
        self.file = file
        self.blocks = blocks

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.file, name)

    def __enter__(self) -> "Any":
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def write(self, data: "Any") -> "Any":
        view = memoryview(data)
        needed = blocks(self.file.tell() + len(view) * view.itemsize)
        if needed > self.blocks:
            if self.flash.used() + needed - self.blocks > self.flash.blocks:
                raise OSError(ENOSPC)
            self.blocks = needed
        return self.file.write(data)
