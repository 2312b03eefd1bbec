"""How much AUC is chance: the same tracker, started from first boxes half a pixel apart."""

import numpy as np

import harness

NUDGES_PX = (0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)


class Nudged:
    def __init__(self, track, nudge_px):
        self.update = track.update
        self.init = lambda frame, box: track.init(frame, np.add(box, (*nudge_px, 0, 0)))


parser = harness.parser(__doc__)
parser.add_argument("--models", nargs="+", default=["NanoTrack v2", "VitTrack"])
options = parser.parse_args()
bundles = {name: harness.export(harness.load(name, options.checkpoints)) for name in options.models}
trackers = {
    (name, n): Nudged(harness.track(bundles[name], plain=True), n) for name in bundles for n in NUDGES_PX
}
tallies = harness.race(trackers, harness.footage(options.data))
rows = [(name, ", ".join(f"{tallies[name, n].aucs.mean():.1f}" for n in NUDGES_PX)) for name in bundles]
harness.print_table(("Model, `--plain`", "AUC from four nudged starts"), rows)
