import json

import numpy as np
import pytest

from edgetrack.evaluation import Score, overall, score_track
from support import assert_refused, edgetrack, succeeded


def test_scores_by_hand():
    truth = np.array([[0, 0, 10, 10], [0, 0, 10, 10], [0, 0, 10, 10], [np.nan] * 4])
    boxes = np.array([[0, 0, 10, 10], [5, 0, 10, 10], [21, 0, 10, 10], [0, 0, 10, 10]], float)
    score = score_track("a", boxes, truth)
    # IoUs of 1, 1/3 and 0 pass 20, 7 and 0 of the 21 thresholds.
    assert (score.auc, score.precision) == pytest.approx((100 * 27 / 63, 100 * 2 / 3))


def test_sequences_weigh_the_same():
    assert overall([Score("a", 10, 20, 30), Score("b", 990, 60, 50)]) == Score("overall", 1000, 40, 40)


def test_the_command_scores_by_sequence_and_overall(clip):
    scores = json.loads(succeeded(edgetrack("eval", "--data", clip.parents[1], "--json")).stdout)
    assert [(score["name"], score["frames"]) for score in scores["sequences"]] == [("wander", 60)]
    assert f"{scores['overall']['auc']:.1f}" in succeeded(edgetrack("eval", "--data", clip.parent)).stdout


def test_a_folder_without_labels_is_refused(tmp_path):
    assert_refused(edgetrack("eval", "--data", tmp_path), "no labelled sequences")
