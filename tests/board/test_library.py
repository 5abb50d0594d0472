from pathlib import Path

from midge_desktop.board import library, storage
from midge_desktop.board.link import Link

CHECKOUT = Path(__file__).parents[2]


def test_package_json_is_current():
    expected = library.package_json(CHECKOUT)
    assert (CHECKOUT / "package.json").read_text() == expected, "run `make package.json`"


def test_only_modules_that_need_numpy_are_left_out():
    names = library.sources()
    assert {"midge/__init__.py", "midge/model.py", "midge_device/__init__.py"} <= set(names)
    assert not [name for name in names if name.startswith("midge/integer/")]


def test_mip_installs_a_library_that_imports(virtual_board, mpremote):
    virtual = virtual_board(library=False, ulab=True)
    mpremote(virtual.port, "mip", "install", CHECKOUT / "package.json")
    with Link(virtual.port) as link:
        installed = {name for name in storage.listing(link, "lib") if name.endswith(".py")}
        assert installed == {f"lib/{name}" for name in library.sources()}
        link.run("from midge import Model, Dense; model = Model((3,), [Dense(2)])")
        assert link.eval("len(model.predict([1, 2, 3]))") == 2


def test_every_shared_module_imports_on_micropython(ulab_board):
    for name in library.sources():
        if name.startswith("midge/"):
            ulab_board.run(f"import {library.module_name(name)}")
