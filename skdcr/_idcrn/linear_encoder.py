"""The default encoder: the shared row encoder, seen as IDCRN's two views."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .._backend.linalg import normalize_rows, solve_ridge
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._pipeline.encoder import RowEncoder
from .._pipeline.settings import TUNING
from .encoding import Encoder, Encoding


class LinearEncoder(Encoder):
    """The first view is a row without its last kind of neighbour, and the second is all of it."""

    def __init__(
        self,
        layer: RowEncoder,
        graph: Sparse,
        rows: Tensor,
        batch_size: int,
        noise: float,
        two_views: bool,
        random: Random,
    ) -> None:
        super().__init__()
        self.layer, self.random, self.batch_size, self.noise = layer, random, batch_size, noise
        ones = layer.inputs.new_ones(len(rows), 1)
        loops = Sparse.from_table(rows[:, None], ones, graph.n_columns)
        step = (graph.take_rows(rows) + loops).normalize_row_sums()
        used, indices = step.indices.unique(return_inverse=True)
        step = Sparse(step.indptr, indices.to(step.indptr.dtype), step.values, len(used))
        self.inputs, self.around = layer.read_inputs(rows), step @ layer.read_inputs(used.long())
        self.first_width = self.inputs.shape[1] - two_views * layer.context.shape[1]
        # Batches are drawn at random, so each row meets new noise from one fixed table.
        self.noise_table = random.draw_noise(self.inputs[:batch_size], noise)
        with torch.no_grad():
            decoder = solve_ridge(layer(self.inputs), self.inputs, TUNING.ridge)
        self.decoder = nn.Parameter(decoder.contiguous())

    def encode(self) -> Encoding:
        batch = self.random.draw_batch(len(self.inputs), self.batch_size)
        clean, around = self.inputs.index_select(0, batch), self.around.index_select(0, batch)
        is_sampled = len(self.inputs) > self.batch_size
        noisy = clean * (
            self.noise_table if is_sampled else self.random.draw_noise(clean, self.noise)
        )
        latent = self.layer(noisy)
        first, second = (
            normalize_rows(self.layer(noisy[:, : self.first_width])),
            normalize_rows(latent),
        )
        # |z D - x|^2 expanded, so that nothing as wide as the inputs needs a gradient.
        squares = ((latent.T @ latent) * (self.decoder @ self.decoder.T)).sum() + clean.norm() ** 2
        reconstruction = (squares - 2 * ((latent.T @ clean) * self.decoder).sum()) / len(clean)
        return Encoding(
            first=first,
            second=second,
            fused=second.detach(),
            propagated=normalize_rows(self.layer(around)),
            heads=torch.stack([second, first]),
            reconstruction=reconstruction,
            pattern=None,
            batch=batch,
        )

    def embed(self, rows: Tensor | slice = slice(None)) -> Tensor:
        return self.layer.embed(only_voters=isinstance(rows, Tensor))
