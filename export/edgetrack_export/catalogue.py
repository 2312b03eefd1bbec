"""What each family costs, worked out from shapes alone."""

from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from edgetrack_export.families import FAMILIES, weightless
from edgetrack_export.graphs import input_shapes
from edgetrack_export.model import Family, TrackerModel
from edgetrack_export.user_models import installed_families


class Entry(NamedTuple):
    family: Family
    parameters: int
    # A frame's multiply-accumulates before export's passes, which remove a few.
    macs: int
    has_score: bool


def catalogue() -> list[Entry]:
    entries = []
    for family in [*FAMILIES.values(), *installed_families()]:
        model = weightless(family)
        parameters = sum(parameter.numel() for parameter in model.parameters())
        entries.append(Entry(family, parameters, _frame_macs(model), model.decode.has_score))
    return entries


def _frame_macs(model: TrackerModel) -> int:
    with next(model.requires_grad_(False).parameters()).device:
        template, (crop, *prior) = (
            [torch.ones(shape) for shape in shapes.values()]
            for shapes in input_shapes(model, [model.crop.search_px]).values()
        )
        state = model.template(*template)
        with FlopCounterMode(display=False) as counter:
            model.deployed_search(crop, state, *prior)
    return counter.get_total_flops() // 2
