import pytest
import torch
from torch import nn

from edgetrack_export.model import Candidates, TrackerModel
from edgetrack_export.rounding import RoundingJudge
from edgetrack_export.torch_backend import TorchBackend
from edgetrack_runtime.manifest import Crop


class BrightestPixel(TrackerModel):
    crop = Crop(rule="area", template_px=8, template_factor=1.0, search_px=8, search_factor=1.0)

    def template(self, *crops):
        return crops

    def search(self, crop, state, *prior):
        place = nn.functional.one_hot(crop.flatten().argmax(), crop.numel())
        return Candidates(place[None].float(), torch.ones(1, 4, 1), crop + state[0])


def judge(second_brightest):
    reference = TorchBackend(model := BrightestPixel(), [8]).bind()
    reference["search"].inputs["search_crop"][0, 0, 0, :2] = 200, second_brightest
    reference["search"].run()
    return RoundingJudge(model, reference, allowance=1)


def test_a_tie_is_excused_within_the_allowance():
    tied = judge(200)
    assert not tied.excuses("search", float("inf"))
    assert tied.excuses("search", 1.0)
    assert not tied.excuses("search", 1.0)


@pytest.mark.parametrize("error", [2e-4, 1.0])
def test_a_clear_winner_is_not(error):
    assert not judge(199).excuses("search", error)
