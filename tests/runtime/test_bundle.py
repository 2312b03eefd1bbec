import dataclasses
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgetrack import EdgetrackError
from edgetrack.builtin import BUILTIN_BUNDLE
from edgetrack_runtime.backends import open_backend
from edgetrack_runtime.backends.base import run_self_test
from edgetrack_runtime.bundle import read_bundle, write_bundle

BUNDLE = read_bundle(BUILTIN_BUNDLE)


def rewritten(path, name, change):
    with zipfile.ZipFile(BUILTIN_BUNDLE) as source, zipfile.ZipFile(path, "w") as copy:
        for entry in source.namelist():
            copy.writestr(entry, change(source.read(entry)) if entry == name else source.read(entry))
    return path


def test_writing_and_reading_keep_everything(tmp_path):
    write_bundle(BUNDLE, tmp_path / "copy.etb")
    copy = read_bundle(tmp_path / "copy.etb")
    assert (copy.graphs, copy.manifest.searches) == (BUNDLE.graphs, BUNDLE.manifest.searches)
    assert [path.name for path in tmp_path.iterdir()] == ["copy.etb"]


def test_a_changed_graph_fails_its_checksum(tmp_path):
    with pytest.raises(EdgetrackError, match=r"search\.onnx does not match its checksum"):
        read_bundle(rewritten(tmp_path / "b.etb", "search.onnx", lambda data: data + b"\0"))


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 99}, "Upgrade edgetrack"), ({"searches": []}, "searches")]
)
def test_an_unusable_manifest_is_named(tmp_path, change, message):
    with pytest.raises(EdgetrackError, match=message):
        read_bundle(
            rewritten(tmp_path / "b.etb", "manifest.json", lambda data: json.dumps(json.loads(data) | change))
        )


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, truncate):
    data = bytearray(BUILTIN_BUNDLE.read_bytes())
    # Cubing reaches the manifest and the zip directory as often as the weights.
    index = int(len(data) * ((2 * place - 1) ** 3 / 2 % 1)) % len(data)
    data[index] ^= 0x55
    path = tmp_path_factory.getbasetemp() / "damaged.etb"
    path.write_bytes(data[:index] if truncate else data)
    try:
        bundle = read_bundle(path)
    except EdgetrackError as error:
        assert "damaged.etb" in str(error)
    else:
        assert (bundle.graphs, bundle.manifest) == (BUNDLE.graphs, BUNDLE.manifest)


def test_the_self_test_passes_and_can_fail():
    network = open_backend(BUNDLE).bind()
    run_self_test(network, BUNDLE)
    wrong = BUNDLE.self_test | {"search/scores": BUNDLE.self_test["search/scores"] * 0.9}
    with pytest.raises(EdgetrackError, match="'scores' is off"):
        run_self_test(network, dataclasses.replace(BUNDLE, self_test=wrong))
