import os
import pickle

import numpy as np
import pytest
import torch

from edgetrack import EdgetrackError
from edgetrack.builtin import BUILTIN_BUNDLE, BUILTIN_CHECKPOINT
from edgetrack_export.checkpoint import read_checkpoint
from edgetrack_export.families import FAMILIES, load_model


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture(scope="module")
def weights():
    return FAMILIES["nanotrack-v2"].build().state_dict()


@pytest.mark.parametrize("zipped", [True, False])
def test_tensors_load_and_pickled_code_does_not_run(tmp_path, weights, zipped):
    marker, path = tmp_path / "ran", tmp_path / "model.pth"
    saved = {"state_dict": weights, "best": np.float64(0.5), "trainer": Payload(marker)}
    torch.save(saved, path, _use_new_zipfile_serialization=zipped)
    family, model = load_model(path)
    assert family.name == "nanotrack-v2"
    assert all(torch.equal(tensor, weights[key]) for key, tensor in model.state_dict().items())
    assert not marker.exists()


def test_a_bare_pickle_does_not_run(tmp_path):
    (path := tmp_path / "model.pth").write_bytes(pickle.dumps(Payload(tmp_path / "ran")))
    with pytest.raises(EdgetrackError, match="not a checkpoint"):
        read_checkpoint(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ban_head.cls_pred.0.bias": None}, r"nanotrack-v2.*cls_pred.0.bias is missing"),
        ({"extra": torch.zeros(1)}, "extra is unexpected"),
        ({"ban_head.cls_pred.0.bias": torch.zeros(3)}, r"is \(3,\), not \(2,\)"),
        ({"ban_head.cls_pred.0.bias": torch.full((2,), torch.nan)}, "NaN"),
    ],
)
def test_loading_is_strict(tmp_path, weights, change, message):
    torch.save(weights | change, tmp_path / "model.pth")
    with pytest.raises(EdgetrackError, match=message):
        load_model(tmp_path / "model.pth")


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
@pytest.mark.parametrize("name", ["model.pth", "model.safetensors"])
def test_truncated_files_are_named(tmp_path, weights, share, name):
    torch.save(weights, tmp_path / "whole")
    whole = (tmp_path / "whole" if name.endswith(".pth") else BUILTIN_CHECKPOINT).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(EdgetrackError, match=f"{name} is truncated"):
        read_checkpoint(tmp_path / name)


def test_a_bundle_is_not_a_checkpoint():
    with pytest.raises(EdgetrackError, match="bundle already"):
        read_checkpoint(BUILTIN_BUNDLE)
