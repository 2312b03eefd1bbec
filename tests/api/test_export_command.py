import pytest

from edgetrack.builtin import BUILTIN_CHECKPOINT
from edgetrack_profiles.board import board_names, load_board
from edgetrack_runtime.bundle import read_bundle
from support import assert_refused, edgetrack, first_box, succeeded


@pytest.mark.parametrize("name", ["orin", "orin-nano", "orin-nx", "agx-orin", "pi4", "pi5", "cpu"])
def test_every_target_has_a_profile(name):
    assert name in board_names() and load_board(name).name == name


def test_the_printed_command_runs_the_bundle(clip, tmp_path):
    printed = succeeded(edgetrack("export", "--target", "pi5", cwd=tmp_path)).stdout
    assert all(
        word in printed for word in ("size", "operations", "parity", "Next: edgetrack run nano-pi5.etb")
    )
    assert read_bundle(tmp_path / "nano-pi5.etb").manifest.board == load_board("pi5")
    succeeded(edgetrack("run", "nano-pi5.etb", "--video", clip, "--box", first_box(clip), cwd=tmp_path))


def test_bad_input_gets_one_message_and_loses_nothing(tmp_path):
    (cut := tmp_path / "cut.safetensors").write_bytes(start := BUILTIN_CHECKPOINT.read_bytes()[:9000])
    assert_refused(edgetrack("export", cut, "--target", "pi5", cwd=tmp_path), "cut.safetensors is truncated")
    assert_refused(edgetrack("export", "--target", "pi9", cwd=tmp_path), "Unknown target 'pi9'", "pi5")
    assert_refused(edgetrack("export", "--target", "pi5", "--out", cut), "will not be replaced")
    assert list(tmp_path.iterdir()) == [cut] and cut.read_bytes() == start
