import pytest

from edgetrack.datasets.sequences import find_sequences
from edgetrack.demo import write_sequence
from edgetrack.training.cache import writing_cache
from edgetrack.training.prepare import prepare
from edgetrack_runtime.scene import moving_target


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for seed in range(3):
        write_sequence(folder / f"clip{seed}", moving_target(12, seed, 320, 240))
    return folder


@pytest.fixture(scope="session")
def cache_path(footage, tmp_path_factory):
    path = tmp_path_factory.mktemp("cache") / "cache.h5"
    with writing_cache(path) as cache:
        prepare(find_sequences(footage), cache, frames_per_track=12)
    return path
