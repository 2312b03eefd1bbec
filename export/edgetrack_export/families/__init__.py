"""The registry of tracker families, and matching a checkpoint to one."""

from pathlib import Path

import torch

from edgetrack_export.checkpoint import read_checkpoint
from edgetrack_export.families import gated, nanotrack, vittrack
from edgetrack_export.model import Family, TrackerModel, Weights
from edgetrack_profiles.errors import EdgetrackError

FAMILIES = {family.name: family for module in (gated, nanotrack, vittrack) for family in module.FAMILIES}


def load_model(path: Path) -> tuple[Family, TrackerModel]:
    """Recognise a checkpoint by its keys and shapes, and load it strictly."""
    weights = read_checkpoint(path).weights
    differences = {name: _differences(family, weights) for name, family in FAMILIES.items()}
    nearest = min(differences, key=lambda name: len(differences[name]))
    if faults := differences[nearest]:
        raise EdgetrackError(
            f"{path} matches no known tracker family. The nearest is {nearest}, with {len(faults)} "
            f"differences, such as: {'; '.join(faults[:3])}."
        )
    family = FAMILIES[nearest]
    weights = family.adapt(weights)
    if broken := [key for key, tensor in weights.items() if not tensor.isfinite().all()]:
        raise EdgetrackError(f"{path} holds NaN or infinite weights, first in {broken[0]}.")
    model = family.build()
    # Integer buffers are counters and index tables, which the module has rebuilt.
    model.load_state_dict(model.state_dict() | weights)
    return family, model.eval()


def _differences(family: Family, weights: Weights) -> list[str]:
    with torch.device("meta"):
        expected = family.build().state_dict()
    found = family.adapt(weights)
    faults = [f"{key} is unexpected" for key in found if key not in expected]
    for key, tensor in expected.items():
        if key in found and found[key].shape != tensor.shape:
            faults.insert(0, f"{key} is {tuple(found[key].shape)}, not {tuple(tensor.shape)}")
        elif key not in found and tensor.is_floating_point():
            faults.append(f"{key} is missing")
    return faults
