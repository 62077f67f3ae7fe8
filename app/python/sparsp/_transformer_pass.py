"""The transformer alone, on all cards."""

import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from . import _native
from ._options import as_options
from ._residents import move_in, move_out
from ._tensors import capsule, check_floats, stream_of

Weights = str | os.PathLike[str] | Mapping[str, torch.Tensor]

TYPES = {torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}
TYPES |= {torch.float8_e4m3fn: "F8_E4M3", torch.float8_e5m2: "F8_E5M2"}
TYPES |= {torch.int64: "I64", torch.int32: "I32", torch.int8: "I8", torch.uint8: "U8"}


def _source(
    weights: Weights, config: Mapping[str, Any] | None, strength: float
) -> "_native.Source":
    text = json.dumps(dict(config), default=str) if config else ""
    if not isinstance(weights, Mapping):
        return Path(weights), [], text, strength
    tensors = []
    for name, tensor in weights.items():
        # A subclass, as quantisers make, means other values than it holds.
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise TypeError(
                f"the weight {name} must be a plain tensor, not {type(tensor).__name__}"
            )
        if tensor.dtype not in TYPES:
            raise TypeError(f"the weight {name} is {tensor.dtype}, which SparSP does not read")
        if tensor.is_meta:
            raise ValueError(f"the weight {name} is on the meta device, and has no values")
        data = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
        tensors.append((name, TYPES[tensor.dtype], list(tensor.shape), capsule(data)))
    return None, tensors, text, strength


class TransformerPass:
    """Wan's or H3's transformer, from a file or from tensors, which it shares if on the host.

    `loras` are weights with their strengths. `config` is Diffusers', for heads that do not have 128
    values. The options are `speed`, `sparsity`, `strategy`, and those for the hardware.
    """

    def __init__(
        self,
        weights: Weights,
        *,
        config: Mapping[str, Any] | None = None,
        loras: Sequence[tuple[Weights, float]] = (),
        **options: object,
    ) -> None:
        sources = [_source(weights, config, 1), *(_source(w, None, s) for w, s in loras)]
        self._pass = _native.Pass(sources, as_options(options))
        for warning in self._pass.warnings:
            warnings.warn(warning, stacklevel=2)

    def __call__(
        self,
        latents: torch.Tensor,
        timesteps: torch.Tensor,
        text: torch.Tensor,
        image: torch.Tensor | None = None,
        *,
        step: int = 0,
        steps: int = 1,
        poll: Callable[[], object] = lambda: None,
    ) -> torch.Tensor:
        """Returns the prediction, where the latents are and in their type.

        `latents` are [batch, channel, frame, row, column], `timesteps` [batch] or [batch, frame],
        and `text` and CLIP's `image` [batch, token, value]. Sparsity is stricter early among the
        sampler's `steps`. `poll` is called all along, and may raise to stop.
        """
        return self._run(latents, timesteps, text, image, (step, steps), poll)

    def with_sound(
        self,
        latents: torch.Tensor,
        audio: torch.Tensor,
        timesteps: tuple[float, float],
        text: torch.Tensor,
        *,
        first: torch.Tensor | None = None,
        last: torch.Tensor | None = None,
        shows_picture: torch.Tensor | None = None,
        step: int = 0,
        steps: int = 1,
        poll: Callable[[], object] = lambda: None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The same for MiniMax-H3, with a timestep and a prediction for picture and for sound.

        `audio` is [side, step, channel], and the keyframes [channel, row, column] with their noise.
        `shows_picture` has a bool for each token of the text. As for Wan, a timestep is 1000 times
        the noise level, and the predictions point to the noise.
        """
        frames = {"first": first, "last": last}
        check_floats(
            {"latents": latents, "audio": audio}
            | {n: f for n, f in frames.items() if f is not None}
        )
        heard = torch.empty(audio.shape, dtype=torch.float32, device=audio.device)
        floats = [
            None if t is None else t.float().contiguous() for t in (audio, heard, first, last)
        ]
        flags = None if shows_picture is None else shows_picture.to("cpu", torch.uint8).flatten()
        sound = (timesteps[1], *(None if t is None else capsule(t) for t in (*floats, flags)))
        seen = self._run(
            latents, torch.tensor(timesteps[0]), text, None, (step, steps), poll, sound
        )
        return seen, heard.to(audio.dtype)

    def _run(
        self,
        latents: torch.Tensor,
        timesteps: torch.Tensor,
        text: torch.Tensor,
        image: torch.Tensor | None,
        step: tuple[int, int],
        poll: Callable[[], object],
        sound: tuple[object, ...] | None = None,
    ) -> torch.Tensor:
        given = {"latents": latents, "text": text} | ({} if image is None else {"image": image})
        device = check_floats(given)
        if latents.ndim != 5:
            raise ValueError(f"latents must have five dimensions, not {list(latents.shape)}")
        batch, _, frames, rows, columns = latents.shape
        times = torch.as_tensor(timesteps).to("cpu", torch.float32)
        if times.ndim < 2:
            times = times.reshape(-1, 1)
        if times.ndim != 2 or times.shape[0] not in (1, batch) or times.shape[1] not in (1, frames):
            wanted = f"[{batch}] or [{batch}, {frames}]"
            raise ValueError(f"timesteps must have the shape {wanted}, not {list(times.shape)}")
        if move_in(self) and torch.cuda.is_initialized():
            torch.cuda.empty_cache()
        shape = (batch, self._pass.output_channels, frames, rows, columns)
        prediction = torch.empty(shape, dtype=torch.float32, device=device)
        inputs = {name: capsule(tensor.float().contiguous()) for name, tensor in given.items()}
        self._pass.run(
            inputs["latents"],
            capsule(times.expand(batch, frames).contiguous()),
            inputs["text"],
            inputs.get("image"),
            capsule(prediction),
            stream_of(device),
            step,
            poll,
            sound,
        )
        return prediction.to(latents.dtype)

    def unload(self) -> None:
        """Frees the cards until the next call. Another pass's call does so too."""
        self._pass.unload()
        move_out(self)
