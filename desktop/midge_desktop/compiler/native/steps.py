"""The table by which `midge.stepping` runs a routine in slices."""

import math
from typing import Any

from ..program import Program
from ..schedules import estimate
from ..targets import Target


def step_table(program: Program, target: Target) -> dict[str, Any]:
    steps, blocks = program.steps, program.blocks
    return {
        "routines": [[steps.index(s) for s in r.steps] for r in program.routines.values()],
        "units": [step.units for step in steps],
        "cycles": [max(math.ceil(estimate(s, target).cycles / s.units), 1) for s in steps],
        "blocks": [blocks.index(step.block) if step.block.data else -1 for step in steps],
    }
