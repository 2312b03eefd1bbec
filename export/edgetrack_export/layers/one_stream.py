"""The one-stream vision transformer of OSTrack and VitTrack: template and search attend to each other."""

import torch
from torch import Tensor, nn

from edgetrack_export.layers.boxes import centred_grid
from edgetrack_export.layers.centre_head import STRIDE_PX, CentreHead
from edgetrack_export.layers.transformer import Block, middle_positions, to_map, to_tokens
from edgetrack_export.model import IMAGENET, Candidates, TemplateState, TrackerModel, hann_window
from edgetrack_runtime.manifest import Layout


class OneStreamTracker(TrackerModel):
    normalisation = IMAGENET

    def __init__(self, patch_embed: nn.Module, blocks: list[Block], box_head: CentreHead) -> None:
        """Set `self.crop` first: it sizes the position tables."""
        super().__init__()
        width, eps = blocks[0].attn.width, blocks[0].norm1.eps
        self.patch_embed = patch_embed
        self.pos_embed_z = nn.Parameter(torch.zeros(1, (self.crop.template_px // STRIDE_PX) ** 2, width))
        self.pos_embed_x = nn.Parameter(torch.zeros(1, (self.crop.search_px // STRIDE_PX) ** 2, width))
        self.blocks = nn.ModuleList(blocks)
        self.norm = nn.LayerNorm(width, eps)
        self.box_head = box_head

    def template(self, *crops: Tensor) -> TemplateState:
        return (to_tokens(self.patch_embed(crops[0])) + self.pos_embed_z,)

    def search(self, crop: Tensor, state: TemplateState, *prior: Tensor) -> Candidates:
        embedded = self.patch_embed(crop)
        encoded = to_map(self._encode(state[0], embedded))
        return Candidates(self.box_head.scores(encoded), self.box_head.boxes(encoded), embedded)

    def deployed_search(self, crop: Tensor, state: TemplateState, *prior: Tensor) -> Candidates:
        embedded = self.patch_embed(crop)
        tokens = self._encode(state[0], embedded)
        scores = self.box_head.scores(to_map(tokens))
        window = torch.tensor(self.layout(int(crop.shape[-1])).window)
        cell = (scores * (window[:, None] * window).flatten()).argmax(1)
        return Candidates(scores, self.box_head.box_at(tokens, cell), embedded, cell.int()[:, None])

    def _encode(self, template: Tensor, embedded: Tensor) -> Tensor:
        search = to_tokens(embedded) + middle_positions(self.pos_embed_x, int(embedded.shape[-1]))
        tokens = torch.cat([template, search], 1)
        for block in self.blocks:
            # Nothing reads the template after the last block.
            first_query = int(template.shape[1]) if block is self.blocks[-1] else 0
            tokens = block.feed_forward(block.attend(tokens, first_query)[0])
        return self.norm(tokens)

    def layout(self, search_px: int) -> Layout:
        cells = search_px // STRIDE_PX
        grid = centred_grid(STRIDE_PX, cells)
        window = hann_window(cells, self.crop.search_px // STRIDE_PX, zero_ends=False)
        return Layout(window=window, score_grid=grid, feature_grid=grid, tokens=(cells * cells,))

    def smaller_search_sizes_px(self) -> list[int]:
        return list(range(self.crop.search_px - 2 * STRIDE_PX, self.crop.template_px - 1, -2 * STRIDE_PX))
