"""`export --calibrate` on one half of the footage, scored with `--plain` on the other; then they swap."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
from edgetrack.datasets.sequences import labelled_sequences
from edgetrack_runtime.bundle import read_bundle
from peers import OpenCvTracker

PEERS = {"VitTrack": "Vit", "NanoTrack v3": "Nano"}

parser = harness.parser(__doc__)
parser.add_argument("--models", nargs="+", default=list(PEERS), choices=PEERS)
options = parser.parse_args()
sequences, rows = labelled_sequences(options.data), []
for name in options.models:
    exact = harness.export(harness.load(name, options.checkpoints))
    for half, label in enumerate(("odd", "even")):
        with tempfile.TemporaryDirectory() as scratch:
            for sequence in sequences[half::2]:
                Path(scratch, sequence.name).symlink_to(sequence.place.parent)
            checkpoint, out = (
                options.checkpoints / harness.CHECKPOINT_FILES[name],
                Path(scratch, "calibrated.etb"),
            )
            command = "export", checkpoint, "--target", "cpu", "--calibrate", scratch, "--out", out
            started_s = time.monotonic()
            subprocess.run([sys.executable, "-m", "edgetrack", *command], check=True, stdout=sys.stderr)
            took_s, bundle = time.monotonic() - started_s, read_bundle(out)
        trackers = {
            "calibrated": harness.track(bundle, plain=True),
            "exact": harness.track(exact, plain=True),
            "peer": OpenCvTracker(PEERS[name], options.checkpoints),
        }
        ours, *others = harness.race(trackers, harness.footage(sequences[1 - half :: 2])).values()
        kept = next((t.name for t in bundle.manifest.calibration.trials if t.verdict == "chosen"), "exact")
        aucs = f"{ours.aucs.mean():.1f} / {others[0].aucs.mean():.1f}"
        speeds = [harness.pair(other.times_ms / ours.times_ms) for other in others]
        rows.append((name, label, kept, f"{took_s:.0f}", aucs, *speeds))
harness.print_table(
    ("Model", "Calibrated on", "Kept", "Seconds", "AUC / exact's", "Speed over exact", "Speed over OpenCV"),
    rows,
)
