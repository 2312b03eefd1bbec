"""Files of each released format. They are never made again: each later version must still open them."""

import json

import numpy as np
import pytest
import torch

from edgetrack import Tracker
from edgetrack.training.cache import Cache
from edgetrack_export.families import load_model
from edgetrack_profiles.runlog import read_info
from edgetrack_profiles.summary import read_statistics
from edgetrack_runtime.accuracy import centre_distances
from edgetrack_runtime.backends import open_backend
from edgetrack_runtime.backends.base import run_self_test
from edgetrack_runtime.bundle import read_bundle
from edgetrack_runtime.scene import moving_target
from support import ROOT

FILES = ROOT / "tests" / "fixtures" / "v1"


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_bundle_passes_its_self_test_and_tracks(version, plain):
    bundle = read_bundle(path := FILES.with_name(f"v{version}") / "toy.etb")
    assert bundle.manifest.format_version == version
    run_self_test(open_backend(bundle).bind(), bundle)
    frames, truth = zip(*moving_target(15, 0, 320, 240), strict=True)
    with Tracker(path, plain=plain) as tracker:
        tracker.init(frames[0], truth[0])
        boxes = [tracker.update(frame).box for frame in frames[1:]]
    assert centre_distances(np.array(boxes), np.array(truth[1:])).max() < 10


def test_the_checkpoint_gives_the_outputs_that_its_bundle_recorded(monkeypatch):
    monkeypatch.syspath_prepend(FILES)
    _, model = load_model(FILES / "toy.safetensors", builder="toy_tracker:build")
    recorded = read_bundle(FILES / "toy.etb").self_test
    template, search = (
        model.normalisation(torch.tensor(recorded[f"{name}/{name}_crop"])) for name in ("template", "search")
    )
    scores = model.search(search, model.template(template)).scores.detach().numpy()
    assert scores == pytest.approx(recorded["search/scores"], abs=1e-4) and scores.max() > 0.5


def test_the_cache_verifies_and_gives_its_views():
    cache = Cache(FILES / "cache.h5")
    cache.verify()
    boxes = [list(box) for _, box in moving_target(2, 0, 40, 32)]
    assert [list(cache.view(index).box) for index in range(2)] == boxes
    assert cache.view(1).image.shape == (32, 40, 3)


def test_the_run_log_gives_the_summary_that_the_run_wrote():
    written = json.loads((FILES / "run" / "summary.json").read_text())
    summary = read_statistics(FILES / "run").summary(read_info(FILES / "run"))
    assert (summary.frames, summary.fps, summary.states) == (8, written["fps"], written["states"])
    assert summary.latency_ms.p50 == written["latency_ms"]["p50"]
