"""A table of cells, and where it starts among a sheet's titles and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from midge import MidgeError
from midge_desktop.data.cells import as_text, is_number, parse_number
from midge_desktop.data.dataset import Array, Options

LABEL_NAMES = re.compile(r"(label|class|classe|target|category)s?([ _]?id)?", re.IGNORECASE)
HEAD_ROWS = 200  # a table's layout is judged from this many rows

Rows = Sequence[Sequence[str]]


@dataclass
class Table:
    """Columns are known by position. The frame's index holds the file's row numbers, from 1."""

    frame: pd.DataFrame
    names: list[str] | None = None
    decimal: str | None = None

    @property
    def width(self) -> int:
        return int(self.frame.shape[1])

    @cached_property
    def _columns(self) -> list[pd.Series]:
        return [column for _, column in self.frame.items()]

    def name(self, column: int) -> str:
        """What an option calls the column."""
        return (self.names and self.names[column]) or str(column + 1)

    def describe(self, column: int) -> str:
        return f"column {self.name(column)!r}" if self.has_name(column) else f"column {column + 1}"

    def has_name(self, column: int) -> bool:
        return bool(self.names and self.names[column])

    def matches(self, name: str) -> list[int]:
        """The columns of that name; failing that, of that name in another case."""
        names, name = self.names or [], as_text(name)
        exact = [i for i, other in enumerate(names) if other == name]
        return exact or [i for i, other in enumerate(names) if other.casefold() == name.casefold()]

    def find(self, name: str) -> int:
        """The column with this name, or this number counted from 1."""
        found = self.matches(name)
        if len(found) > 1:
            raise MidgeError(f"{len(found)} columns are named {name!r}: rename all but one")
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        raise MidgeError(f"there is no column {name!r}: {self.listing()}")

    def find_all(self, names: Sequence[str]) -> list[int]:
        """Each of `names` is a column, or several with commas between them."""
        return [
            self.find(part)
            for name in names
            for part in ([name] if self.matches(name) else name.split(","))
        ]

    def listing(self) -> str:
        if not self.names:
            return f"the table has no header, and its columns are numbered 1 to {self.width}"
        more = ", ..." if self.width > 20 else ""
        return "the columns are " + ", ".join(map(repr, self.names[:20])) + more

    def values(self, column: int) -> Array:
        """The column as float64, with NaN for whatever is not a number."""
        cells = self._columns[column]
        if cells.dtype.kind == "c":
            raise MidgeError(
                f"{self.describe(column)} is complex: save its real and imaginary parts apart"
            )
        if pd.api.types.is_numeric_dtype(cells):
            return np.asarray(cells, np.float64)
        codes, distinct = pd.factorize(cells)
        parsed = [
            cell if isinstance(cell, int | float) else parse_number(str(cell), self.decimal)
            for cell in distinct.tolist()
        ]
        return np.asarray(np.array([*parsed, np.nan]).take(codes))  # an empty cell's code is -1

    def numbers(self, column: int) -> Array:
        values = self.values(column)
        self._refuse(column, ~(np.abs(values) <= np.finfo(np.float32).max))
        return values

    def texts(self, column: int) -> Array:
        codes, distinct = pd.factorize(self._columns[column])
        texts = np.array([*map(as_text, distinct.tolist()), ""], object)
        self._refuse(column, (texts == "")[codes])
        return np.asarray(texts.take(codes))

    def is_text(self, column: int) -> bool:
        """Whether most of the first cells that are filled hold something other than a number."""
        cells = self._columns[column]
        if pd.api.types.is_numeric_dtype(cells):
            return False
        head = [as_text(cell) for cell in cells.dropna().iloc[:HEAD_ROWS]]
        return 2 * sum(np.isnan(parse_number(cell, self.decimal)) for cell in head) > len(head)

    def is_stored_as_numbers(self, column: int) -> bool:
        return self._columns[column].dtype.kind in "iuf"

    def is_blank(self, column: int) -> bool:
        return bool(self._columns[column].isna().all())

    def first_cell(self, column: int) -> str:
        return as_text(self._columns[column].iloc[0])

    def first_text(self, column: int) -> str:
        """The first cell that is filled with something other than a number."""
        cells = self._columns[column]
        return as_text(cells[cells.notna() & np.isnan(self.values(column))].iloc[0])

    def _refuse(self, column: int, bad: Array) -> None:
        if not bad.any():
            return
        at = int(bad.argmax())
        cell = self._columns[column].iloc[at]
        is_empty = pd.isna(cell) or not as_text(cell)
        fault = "the cell is empty" if is_empty else f"{as_text(cell)!r} is not a usable number"
        others = f" (as in {bad.sum() - 1} more rows)" if bad.sum() > 1 else ""
        raise MidgeError(
            f"row {self.frame.index[at]}, {self.describe(column)}: {fault}{others}: "
            "correct the cell, delete the row, or leave the column out with --ignore"
        )


def make_table(frame: pd.DataFrame, header: Sequence[str] | None, decimal: str | None) -> Table:
    """Drop blank rows, and blank columns that have no name."""
    filled = frame.notna().to_numpy()
    names = [as_text(name) for name in header or ()]
    names += [""] * (frame.shape[1] - len(names))
    columns = [i for i, used in enumerate(filled.any(axis=0)) if used or names[i]]
    rows = filled.any(axis=1)
    if not rows.any():
        raise MidgeError("there are no rows of data")
    if not rows.all() or len(columns) < frame.shape[1]:
        frame = frame.iloc[rows, columns]
    return Table(frame, [names[i] for i in columns] if header else None, decimal)


def find_start(rows: Rows, options: Options) -> tuple[list[str] | None, int]:
    """Given a sheet's first rows, return its header, if it has one, and the first row of data."""
    filled = [[cell for cell in row if cell] for row in rows]
    sizes = Counter(len(cells) for cells in filled if any(map(is_number, cells)))
    if not sizes:
        raise MidgeError("there are no rows of numbers: is this a table of data?")
    usual = max(sizes, key=lambda size: (sizes[size], size))
    start = next(i for i, row in enumerate(rows) if not _is_title(row, usual))
    first = list(rows[start])
    if options.header is False or not (
        options.header or _is_header(first, rows[start + 1 :], options)
    ):
        return None, start
    first[0] = first[0].removeprefix("#")  # as numpy.savetxt writes it
    return first, start + 1 + _starts_with_units(rows[start + 1 :])


def _starts_with_units(rows: Rows) -> bool:
    """Loggers write a row of units under the names. It has no number, and no label from below."""
    cells = {cell for cell in rows[0] if cell} if rows else set()
    is_data = any(np.isfinite(parse_number(cell, None)) or is_number(cell) for cell in cells)
    return len(rows) > 2 and not is_data and not any(cells.intersection(row) for row in rows[1:])


def _is_title(row: Sequence[str], usual: int) -> bool:
    """`usual` is the number of cells that a row of data fills."""
    cells = [cell for cell in row if cell]
    if cells and is_number(cells[0]):
        return len(cells) == 1 and len(row) < usual
    return len(row) < usual or 2 * len(cells) <= usual


def _is_header(row: Sequence[str], below: Rows, options: Options) -> bool:
    body = [other for other in below if any(other)][:20]
    if not body:
        return False
    numeric = [
        cell
        for i, cell in enumerate(row)
        if 2 * sum(i < len(other) and is_number(other[i]) for other in body) > len(body)
    ]
    words = [cell for cell in numeric if cell and not is_number(cell)]
    if words and 2 * len(words) >= len(numeric):
        return True
    # Numbers can be names too: wavelengths, or the 0, 1, 2... that pandas gives its columns.
    numbers = [cell for cell in row if is_number(cell)]
    if len(numbers) > 2 and numbers == [str(i) for i in range(len(numbers))]:
        return any(not cell.isdecimal() for other in body for cell in other[: len(numbers)])
    return any(
        (LABEL_NAMES.fullmatch(cell) or cell in options.label)
        and not is_number(cell)
        and not any(cell in other for other in below)
        for cell in row
    )
