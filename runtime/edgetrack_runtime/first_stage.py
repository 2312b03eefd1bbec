"""The published tracking loop for one target: crop, infer, decode."""

import math
from dataclasses import dataclass
from time import perf_counter

import cv2
import numpy as np

from edgetrack_runtime.backends.base import BoundGraph, Network
from edgetrack_runtime.crop import Colour, Cropper
from edgetrack_runtime.decode import Choice, Decoder
from edgetrack_runtime.geometry import Region, Target, crop_rule
from edgetrack_runtime.manifest import PRIOR, SEARCH_CROP, TEMPLATE_GRAPH, Decode, Manifest, SearchGraph


@dataclass(slots=True)
class Work:
    """What one frame has cost so far."""

    crop_s: float = 0.0
    inference_s: float = 0.0
    # Each search graph that ran, with the region that it read.
    searches: tuple[tuple[SearchGraph, Region], ...] = ()


class Search:
    """One search graph with its buffers."""

    def __init__(self, spec: SearchGraph, decode: Decode, graph: BoundGraph) -> None:
        self.spec = spec
        self.graph = graph
        self.cropper = Cropper(graph.inputs[SEARCH_CROP])
        self.decoder = Decoder(decode, spec.layout, graph.outputs)
        self.prior = graph.inputs.get(PRIOR)
        # Frame pixels per crop pixel in the latest run.
        self.scale = 1.0


class FirstStage:
    def __init__(self, manifest: Manifest, network: Network) -> None:
        self.manifest = manifest
        self.rule = crop_rule(manifest.crop)
        self.template = network[TEMPLATE_GRAPH]
        self.searches = [Search(spec, manifest.decode, network[spec.name]) for spec in manifest.searches]
        self.work = Work()
        self._template_croppers = {name: Cropper(array) for name, array in self.template.inputs.items()}
        self._fill: Colour = (0, 0, 0)

    def start(self, frame: np.ndarray, target: Target) -> None:
        if self.rule.fills_with_mean:
            self._fill = tuple(int(channel) for channel in cv2.mean(frame)[:3])
        for name in self._template_croppers:
            self.cut_template(name, frame, target)
        self.encode_template()

    def encode_template(self) -> None:
        started_s = perf_counter()
        self.template.run()
        self.work.inference_s += perf_counter() - started_s

    def cut_template(self, name: str, frame: np.ndarray, target: Target) -> None:
        self._template_croppers[name].cut(self._visible(frame), self.rule.template_region(target), self._fill)

    def look(self, search: Search, frame: np.ndarray, around: Target) -> Choice:
        """Run one search graph around a position, and return its best candidate."""
        started_s = perf_counter()
        region = self.rule.search_region(around, search.spec.size_px)
        search.cropper.cut(self._visible(frame), region, self._fill)
        search.scale = scale = region.scale
        if search.prior is not None:
            search.prior[0] = (around.width / scale, around.height / scale, scale)
        cropped_s = perf_counter()
        search.graph.run()
        work = self.work
        work.inference_s += perf_counter() - cropped_s
        work.crop_s += cropped_s - started_s
        work.searches += ((search.spec, region),)
        return search.decoder.choose(around, scale)

    def step(self, frame: np.ndarray, previous: Target) -> tuple[Choice, bool]:
        """The next position, and whether the tracker accepted it; if not, the target stays put."""
        choice = self.look(self.searches[0], frame, previous)
        if choice.score < self.manifest.decode.min_score or not math.isfinite(sum(choice.target)):
            return choice._replace(target=previous), False
        return choice._replace(target=self.rule.clip(choice.target, frame.shape[1], frame.shape[0])), True

    def _visible(self, frame: np.ndarray) -> np.ndarray:
        edge_px = self.rule.ignored_edge_px
        return frame[:-edge_px, :-edge_px] if edge_px else frame
