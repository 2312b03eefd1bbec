"""Four points under the figure in docs/performance.md: another processor may lose two sequences."""

from edgetrack import Tracker
from edgetrack.datasets.sequences import labelled_sequences
from edgetrack.evaluation import evaluate, overall


def test_the_built_in_model(shared):
    tracker = Tracker(threads=1)
    scores = [evaluate(tracker, sequence) for sequence in labelled_sequences(shared / "footage/dev")]
    assert overall(scores).auc > 60
