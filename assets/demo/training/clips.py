"""Draws scenes as clips, and as the latents that stand for them."""

from dataclasses import dataclass

import torch
from prompts import COLOURS, MOTIONS, RADII, SHAPES, Scene
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Format:
    batch: int
    width: int
    height: int
    frames: int


def signed_distance(shape: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Distance to the outline in radii, negative inside. `shape` indexes SHAPES."""
    across, down = x.abs(), y.abs()
    far, near = torch.maximum(across, down), torch.minimum(across, down)
    radial = torch.hypot(x, y)
    outlines = {
        "circle": radial - 1,
        "square": far - 0.88,
        "triangle": torch.maximum(0.866 * across - 0.5 * (y - 0.2), y - 0.2) - 0.64,
        "diamond": 0.7071 * (across + down - 1.2),
        "ring": (radial - 0.8).abs() - 0.27,
        "cross": torch.maximum(far - 1.05, near - 0.36),
    }
    distance = torch.zeros_like(radial)
    for index, name in enumerate(SHAPES):
        distance = torch.where(shape == index, outlines[name], distance)
    return distance


class Clips:
    """A batch of scenes, each placed at random within `spread` of the frame around its middle."""

    def __init__(self, scenes: list[Scene], form: Format, device: str, spread: float) -> None:
        rows = [
            (SHAPES.index(s.shape), RADII[s.size], *MOTIONS[s.motion])
            + COLOURS[s.colour]
            + COLOURS[s.background]
            for s in scenes
        ]
        table = torch.cat([torch.tensor(rows), torch.rand(len(rows), 2) - 0.5], dim=1)
        self.table = table.to(device, non_blocking=True)[:, :, None, None, None]
        self.form, self.device, self.spread = form, device, spread

    def draw(self, pixel: int) -> Tensor:
        """[batch, RGB and coverage, frames, rows, columns] in -1..1, at 1/pixel of the size."""
        form = self.form

        def centred(count: int, step: int) -> Tensor:
            return (torch.arange(count // step, device=self.device) + 0.5) * step - count / 2

        shape, radius, right, down, growth = self.table[:, :5].split(1, dim=1)
        colour, background, place = self.table[:, 5:].split((3, 3, 2), dim=1)
        time = centred(form.frames, 1)[:, None, None]
        radius = radius * (1 + growth * time).clamp(0.3, 1.7)
        x = centred(form.width, pixel) - place[:, :1] * self.spread * form.width - right * time
        y = centred(form.height, pixel)[:, None] - place[:, 1:] * self.spread * form.height
        distance = signed_distance(shape, x / radius, (y - down * time) / radius) * radius
        coverage = (0.5 - distance / max(pixel, 1.5)).clamp(0, 1)
        rgb = torch.lerp(background, colour, coverage) / 127.5 - 1
        return torch.cat([rgb, 2 * coverage - 1], dim=1)

    def pixels(self) -> Tensor:
        return self.draw(1)[:, :3]

    def latents(self) -> Tensor:
        """Mean colour and coverage of each 8x8 cell, for each of a latent frame's four frames.

        Fixing the code beforehand lets the VAE and the transformer train at the same time, and
        gives a space smooth enough for a transformer this small.
        """
        cells = functional.avg_pool3d(self.draw(4), (1, 2, 2))
        cells = torch.cat([cells[:, :, :1].expand(-1, -1, 3, -1, -1), cells], dim=2)
        return cells.unflatten(2, (-1, 4)).transpose(2, 3).flatten(1, 2)
