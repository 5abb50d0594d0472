"""Which columns of a table are inputs, targets, groups and sequences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from midge import MidgeError
from midge_desktop.data.bookkeeping import counts, is_bookkeeping, names_an_origin
from midge_desktop.data.dataset import Array, Options, Request, Samples
from midge_desktop.data.table import LABEL_NAMES, Table

_FEWEST_GROUPS = 4  # with fewer, holding one out costs too much to do unasked


@dataclass
class Roles:
    inputs: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    group: int | None = None
    sequence: int | None = None
    notes: list[str] = field(default_factory=list)

    def free(self, table: Table, *taken: int) -> list[int]:
        used = {*self.targets, self.group, self.sequence, *taken}
        return [column for column in range(table.width) if column not in used]


def table_samples(table: Table, request: Request, has_targets: bool = True) -> Samples:
    """With `has_targets` false, the labels are known to be kept elsewhere."""
    options = request.options
    roles = Roles(
        targets=_find_all(table, options.label) if has_targets else [],
        group=table.find(options.group) if options.group else None,
        sequence=table.find(options.sequence) if options.sequence else None,
    )
    if "columns" in request.layout and not options.inputs:
        _recall(table, roles, request)
    else:
        _choose(table, roles, request, has_targets)
    x = np.empty((len(table.frame), len(roles.inputs)), np.float32)
    for position, column in enumerate(roles.inputs):
        x[:, position] = table.numbers(column)
    return Samples(
        x,
        _targets(table, roles.targets) if request.labelled and has_targets else None,
        None if roles.group is None else table.texts(roles.group),
        None if roles.sequence is None else table.texts(roles.sequence),
        _layout(table, roles),
        roles.notes,
        rows=table.frame.index.to_numpy(),
    )


def _find_all(table: Table, names: Sequence[str]) -> list[int]:
    """Each of `names` is a column, or several with commas between them."""
    return [
        table.find(part)
        for name in names
        for part in ([name] if table.matches(name) else name.split(","))
    ]


def _layout(table: Table, roles: Roles) -> dict[str, Any]:
    """Enough to find the same columns in another file, by name or else by position."""
    columns = {
        "inputs": roles.inputs,
        "targets": roles.targets,
        "group": [] if roles.group is None else [roles.group],
        "sequence": [] if roles.sequence is None else [roles.sequence],
    }
    if table.names is None and roles.inputs + roles.targets == list(range(table.width)):
        return {}  # the model's shapes say as much
    return {"columns": table.names or [""] * table.width, "roles": columns}


def _recall(table: Table, roles: Roles, request: Request) -> None:
    """Find the columns that the model was trained on."""
    names, trained = request.layout["columns"], request.layout["roles"]
    if table.names and all(names[column] for column in trained["inputs"]):
        places = {
            i: table.find(name) for i, name in enumerate(names) if name and table.matches(name)
        }
    else:
        places = _places_by_position(table, len(names), trained, request.options)
    needed = trained["inputs"] + (trained["sequence"] if roles.sequence is None else [])
    if request.labelled and not roles.targets:
        needed = needed + trained["targets"]
    for column in needed:
        if column not in places and column not in trained["sequence"]:
            raise MidgeError(
                f"the model was trained with column {names[column] or column + 1!r}, which is "
                f"missing here ({table.listing()}): rename it, or give --inputs or --label"
            )
    found = {role: [places[i] for i in trained[role] if i in places] for role in trained}
    roles.inputs = found["inputs"]
    roles.targets = roles.targets or found["targets"]
    if roles.group is None and request.labelled:
        roles.group = next(iter(found["group"]), None)
    if roles.sequence is None:
        roles.sequence = next(iter(found["sequence"]), None)


def _places_by_position(
    table: Table, width: int, trained: dict[str, list[int]], options: Options
) -> dict[int, int]:
    ignored = _find_all(table, options.ignore)
    here = [column for column in range(table.width) if column not in ignored]
    arrangements = [
        list(range(width)),
        [column for column in range(width) if column not in trained["targets"]],
        trained["inputs"] + trained["targets"],
        trained["inputs"],
    ]
    for columns in arrangements:
        if len(columns) == len(here):
            return dict(zip(columns, here, strict=True))
    raise MidgeError(
        f"there are {len(here)} columns, but the model takes {len(trained['inputs'])} inputs and "
        f"was trained on a table of {width}: name them with --inputs"
    )


def _choose(table: Table, roles: Roles, request: Request, has_targets: bool) -> None:
    """Give each column a role from the options, its name and its values."""
    options = request.options
    named, kept = _find_all(table, options.inputs), _find_all(table, options.keep)
    ignored = _find_all(table, options.ignore)
    free = roles.free(table, *named, *ignored)
    left_out = [column for column in free if column not in kept and is_bookkeeping(table, column)]
    if has_targets and not roles.targets:
        left_out = [column for column in left_out if not LABEL_NAMES.fullmatch(table.name(column))]
        free = [column for column in free if column not in left_out]
        roles.targets = _find_targets(table, free, len(named), request)
    roles.inputs = named or roles.free(table, *ignored, *left_out)
    if set(roles.inputs) & set(roles.targets):
        raise MidgeError("a column cannot be both an input and the label")
    if not roles.inputs:
        raise MidgeError(f"no column is left as an input ({table.listing()}): give --inputs")
    if left_out and not named:
        roles.notes.append(
            f"left out as clocks or identifiers (--keep undoes this): {_names(table, left_out)}"
        )
    if request.model is not None:
        return
    if roles.targets and not options.label:
        roles.notes.append(f"predicting column {_names(table, roles.targets)} (see --label)")
    if roles.group is None and len(roles.targets) == 1:
        _adopt_group(table, roles, left_out)
    for column in roles.inputs:
        _check_input(table, column, trusted=bool(named) or column in kept or len(roles.inputs) == 1)


def _names(table: Table, columns: list[int]) -> str:
    names = [table.name(column) for column in columns]
    return ", ".join(names) if len(names) <= 6 else f"{names[0]} to {names[-1]}"


def _check_input(table: Table, column: int, trusted: bool) -> None:
    name = table.name(column)
    if len(table.matches(name)) > 1 and table.has_name(column):
        table.find(name)
    if table.is_text(column):
        raise MidgeError(
            f"{table.describe(column)} holds text, such as {table.first_cell(column)!r}: leave it "
            f"out with --ignore {name!r}, or give it as --label or --group"
        )
    if not trusted and counts(table.values(column)):
        raise MidgeError(
            f"{table.describe(column)} runs like a clock or a row number, from which a model "
            f"learns the order of the file: leave it out with --ignore {name!r}, or, if it is a "
            f"measurement, give --keep {name!r}"
        )


def _adopt_group(table: Table, roles: Roles, left_out: list[int]) -> None:
    """Split by a column such as "subject", if every class would survive that."""
    for column in left_out:
        if names_an_origin(table.name(column)) and not table.is_blank(column):
            groups, y = pd.Series(table.texts(column)), _targets(table, roles.targets)
            is_real = y.dtype.kind == "f" and (y % 1).any()
            if groups.nunique() >= _FEWEST_GROUPS and (
                is_real or groups.groupby(y).nunique().min() > 1
            ):
                roles.group = column
                roles.notes.append(f"each {table.name(column)} stays on one side of any split")
                return


def _find_targets(table: Table, free: list[int], named_inputs: int, request: Request) -> list[int]:
    options, model = request.options, request.model
    if options.outputs:
        return free[-options.outputs :]
    if called_label := [c for c in free if LABEL_NAMES.fullmatch(table.name(c))]:
        if len(called_label) > 1:
            raise MidgeError(f"{_names(table, called_label)} could each be the label: give --label")
        return called_label
    if len(texts := [column for column in free if table.is_text(column)]) == 1:
        return texts
    if model is not None:
        inputs, outputs = prod(model.input_shape), prod(model.output_shape)
        for count in (outputs, 1, 0) if request.labelled else (0, outputs, 1):
            steps, rest = divmod(len(free) + named_inputs - count, inputs)
            if not rest and (steps == 1 or (steps and model.has_state)):
                return free[len(free) - count :]
        raise MidgeError(
            f"there are {len(free) + named_inputs} columns, but the model takes {inputs} inputs, "
            f"then a label or {outputs} targets: choose columns with --inputs, --ignore or --label"
        )
    if not request.labelled or not free:
        return []
    for column in range(free[-1] + 1, table.width):
        name = table.name(column)
        if name.lower().endswith("id") and not (
            names_an_origin(name) or counts(table.values(column))
        ):
            raise MidgeError(f"{table.name(free[-1])} or {name} could be the label: give --label")
    if one_hot := _count_one_hot(table, free):
        return free[-one_hot:]
    if table.names is None and len(free) > 2 and not options.task and not table.is_text(free[-1]):
        last = table.numbers(free[-1])
        if (last != last.round()).any():
            raise MidgeError(
                "with no header, nothing shows where the inputs end and the real-valued targets "
                "begin: give the number of targets, as in --outputs 1"
            )
    return free[-1:]


def _count_one_hot(table: Table, columns: list[int]) -> int:
    """How many of the last columns hold a single 1 among zeros in every row; 0 if none do."""
    total = np.zeros(len(table.frame))
    for count, column in enumerate(reversed(columns), 1):
        values = table.values(column)
        total += values
        if not np.isin(values, (0, 1)).all() or total.max() > 1:
            break
        if total.all() and count > 1:
            return count
    return 0


def _targets(table: Table, columns: list[int]) -> Array:
    if not columns:
        raise MidgeError("there is no column of labels: add one, or name it with --label")
    if len(columns) > 1:
        return np.stack([table.numbers(column) for column in columns], axis=1)
    (column,) = columns
    if not table.is_stored_as_numbers(column):
        values = table.values(column)
        if table.is_text(column) or not (values % 1 > 0).any():
            return table.texts(column)
    return table.numbers(column)
