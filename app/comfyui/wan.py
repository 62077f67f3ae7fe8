"""Wan's model, as ComfyUI calls it."""

from types import SimpleNamespace
from typing import Any

import torch

from .stand_in import StandIn, progress_in


class WanStandIn(StandIn):
    def __init__(self, path: str, shapes: dict[str, torch.Tensor]) -> None:
        super().__init__(path, shapes)
        self.patch_embedding = SimpleNamespace(weight=shapes["patch_embedding.weight"])

    def forward(
        self,
        x: torch.Tensor,
        timestep: torch.Tensor,
        context: torch.Tensor,
        clip_fea: torch.Tensor | None = None,
        time_dim_concat: torch.Tensor | None = None,
        transformer_options: dict[str, Any] | None = None,
        **more: Any,
    ) -> torch.Tensor:
        options = transformer_options or {}
        call = self.wrapped(self._forward, options)
        return call(x, timestep, context, clip_fea, time_dim_concat, options, **more)

    def _forward(
        self,
        x: torch.Tensor,
        timestep: torch.Tensor,
        context: torch.Tensor,
        clip_fea: torch.Tensor | None,
        time_dim_concat: torch.Tensor | None,
        transformer_options: dict[str, Any],
        **more: Any,
    ) -> torch.Tensor:
        # The mask has reached the timesteps already.
        others = more | {"time_dim_concat": time_dim_concat, "denoise_mask": None}
        run = self.pass_for(transformer_options, others)
        rows, columns = x.shape[-2:]
        even = torch.nn.functional.pad(x, (0, columns % 2, 0, rows % 2, 0, 0), mode="circular")
        if "img_emb.proj.0.weight" not in self._names:
            clip_fea = None
        velocity = run(even, timestep, context, clip_fea, **progress_in(transformer_options))
        return velocity[..., :rows, :columns]
