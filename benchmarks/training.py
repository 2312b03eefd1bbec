"""Our own family: what pruning saves, the token cache, adaptation, and short runs with each extra loss."""

import copy
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import torch

import harness
from edgetrack.builtin import BUILTIN_CHECKPOINT
from edgetrack.datasets.sequences import labelled_frames, labelled_sequences
from edgetrack.demo import write_sequence
from edgetrack.training.cache import writing_cache
from edgetrack.training.pairs import PairSampler
from edgetrack.training.prepare import find_data, prepare
from edgetrack.training.recipe import Recipe
from edgetrack.training.tokens import TokenBatches, write_tokens
from edgetrack.training.trainer import Trainer, starting_model
from edgetrack_export.families import FAMILIES
from edgetrack_profiles.traffic import graph_bytes

PI4_CACHE_BYTES = 1 << 20


def pruning(options) -> None:
    """`base` has no trained weights, so only its cost is shown."""
    rows = []
    for name in "nano", "base":
        is_trained = name == "nano"
        model = (
            harness.load("built-in", options.checkpoints)
            if is_trained
            else FAMILIES["edgetrack-base"].build()
        )
        whole = copy.deepcopy(model.eval())
        for gate in whole.token_gates():
            gate.hard = False
        bundles = {"unpruned": harness.export(whole), "pruned": harness.export(model)}
        sequences = (islice(frames, None if is_trained else 10) for frames in harness.footage(options.data))
        tallies = harness.race(
            {form: harness.track(bundles[form], plain=True) for form in bundles}, sequences
        )
        for form, tally in tallies.items():
            search = bundles[form].manifest.searches[0]
            ddr_mb = graph_bytes(search.cost.ddr_bytes_by_cache, PI4_CACHE_BYTES) / 1e6
            speed = harness.pair(tallies["unpruned"].times_ms / tally.times_ms)
            auc = f"{tally.aucs.mean():.1f}" if is_trained else "untrained"
            rows.append(
                (f"`{name}`, {form}", ", ".join(map(str, search.layout.tokens)), auc, speed, f"{ddr_mb:.1f}")
            )
    harness.print_table(("Model", "Tokens", "AUC, `--plain`", "Speed", "DDR MB, estimated for Pi 4"), rows)


def tokens(options) -> None:
    model, count = harness.load("built-in", options.checkpoints), 20
    with tempfile.TemporaryDirectory() as scratch:
        with writing_cache(path := Path(scratch, "cache.h5")) as cache:
            prepare(find_data([options.train], unlabelled=False)[:8], cache, frames_per_track=40)
            sampler = PairSampler(Path(cache.file.filename), model.crop, Recipe())
            write_tokens(cache.file, model, map(sampler.__getitem__, range(count)), count)
        cached = TokenBatches(path, model, seed=0)
        ways = {
            "tokens": cached.__getitem__,
            "augmenting decoded views": sampler.__getitem__,
            "the same, then embedding": lambda i: [
                model.embed(model.normalisation(c)) for c in sampler[i][:2]
            ],
        }
        times_ms = {}
        for name, load in ways.items():
            started_s = time.perf_counter()
            with torch.no_grad():
                for index in range(count):
                    load(index)
            times_ms[name] = 1000 * (time.perf_counter() - started_s) / count
    rows = [(name, f"{ms:.2f}", f"{ms / times_ms['tokens']:.0f}") for name, ms in times_ms.items()]
    harness.print_table(("A batch of 32 from", "ms", "Over tokens"), rows)


def adapt(options) -> None:
    """Learn from the first third of the drone sequences, and score the rest. The weights are thrown away."""
    with tempfile.TemporaryDirectory() as scratch:
        site, later = Path(scratch, "site"), Path(scratch, "later")
        for sequence in labelled_sequences(options.data):
            if sequence.name.startswith(("uav", "dtb")):
                frames = labelled_frames(sequence)
                write_sequence(site / sequence.name, islice(frames, len(sequence.boxes) // 3))
                write_sequence(later / sequence.name, frames)
        command = "adapt", "--data", site, "--check", later, "--out", Path(scratch, "adapted.safetensors")
        started_s = time.monotonic()
        subprocess.run([sys.executable, "-m", "edgetrack", *command], check=True)
        print(f"{time.monotonic() - started_s:.0f} s")


def losses(options) -> None:
    """Short continuations of the built-in model, each with one change."""
    changes = {
        "defaults": {},
        "no identity loss": {"identity_weight": 0.0},
        "instance branch, object form": {"instance": "object"},
        "distillation from NanoTrack v3": {"teacher": str(options.checkpoints / "nanotrackv3.pth")},
        "meta-training": {"meta_weight": 1.0},
    }
    trackers = {}
    for name, change in changes.items():
        if options.only and name not in options.only:
            continue
        recipe = Recipe(
            steps=options.steps,
            learning_rate=5e-4,
            warmup_steps=20,
            hard_gates_from_step=0,
            precision="bf16",
            **change,
        )
        torch.set_num_threads(1)
        model = starting_model(recipe, BUILTIN_CHECKPOINT)
        list(Trainer(model, recipe, None).run(PairSampler(options.cache, model.crop, recipe)))
        bundle = harness.export(model.eval())
        trackers |= {(name, plain): harness.track(bundle, plain) for plain in (True, False)}
    aucs = {
        key: tally.aucs.mean() for key, tally in harness.race(trackers, harness.footage(options.data)).items()
    }
    rows = [(name, f"{aucs[name, True]:.1f}", f"{aucs[name, False]:.1f}") for name, plain in aucs if plain]
    harness.print_table((f"{options.steps} more steps with", "AUC, `--plain`", "AUC"), rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (pruning, tokens, adapt, losses)}
    parser = harness.parser(__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--train", type=Path, default=Path("../shared/footage/train"), help="for tokens")
    parser.add_argument("--cache", type=Path, default=Path("cache.h5"), help="for losses")
    parser.add_argument("--steps", type=int, default=400, help="for losses")
    parser.add_argument("--only", nargs="+", help="for losses: the rows to run")
    arguments = parser.parse_args()
    tables[arguments.table](arguments)
