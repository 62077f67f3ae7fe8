"""MiniMax-H3's model, as ComfyUI calls it."""

from typing import Any

import torch

from .patches import refuse
from .stand_in import StandIn, progress_in

KEYFRAME_SIGNAL = 0.999


def _keyframes_in(payload: dict[str, Any], latents: torch.Tensor) -> dict[str, torch.Tensor]:
    _, channels, frames, rows, columns = latents.shape
    ends = {0: "first", (frames - 2) // 5 * 17 + 4: "last"}
    if (
        payload.get("refs")
        or payload.get("visual_cond_noise_aug", KEYFRAME_SIGNAL) != KEYFRAME_SIGNAL
    ):
        refuse("H3's references, or other noise on its keyframes")
    keyframes = {}
    for keyframe in payload.get("keyframes") or ():
        name, frame = ends.get(keyframe["resolved_frame_index"], ""), keyframe.get("latent")
        is_whole = frame is not None and frame.shape == (1, channels, 1, rows, columns)
        if (
            not name
            or name in keyframes
            or not is_whole
            or keyframe.get("audio_latent") is not None
        ):
            refuse("a keyframe of H3 other than a first and a last picture")
        # ComfyUI draws it token by token, and the same for each keyframe.
        generator = torch.Generator().manual_seed(int(payload.get("seed", 0)))
        noise = torch.randn(rows // 2, columns // 2, channels, 2, 2, generator=generator)
        noise = noise.permute(2, 0, 3, 1, 4).reshape(channels, rows, columns).to(latents.device)
        keyframes[name] = noise.lerp(frame[0, :, 0].to(noise), KEYFRAME_SIGNAL)
    return keyframes


def _sound_share(timestep: torch.Tensor, options: dict[str, Any]) -> tuple[float, float]:
    """The picture's noise level, and the sound's over that."""
    ratio = options.get("minimax_h3_sigma_shift_video", 12.0)
    ratio /= options.get("minimax_h3_sigma_shift_audio", 3.0)
    sigma = float(timestep.flatten()[0]) / 1000
    return sigma, 1 / (ratio + (1 - ratio) * sigma)


class H3StandIn(StandIn):
    patch_size = (1, 2, 2)

    def preprocess_text_embeds(self, states: torch.Tensor) -> torch.Tensor:
        """The pass refines the text itself."""
        return states

    def forward(
        self,
        x: list[torch.Tensor],
        timestep: torch.Tensor,
        context: torch.Tensor,
        transformer_options: dict[str, Any] | None = None,
        minimax_payload: dict[str, Any] | None = None,
        **more: Any,
    ) -> list[torch.Tensor]:
        """The sampler may carry the sound on the picture's schedule."""
        options, payload = transformer_options or {}, minimax_payload or {}
        gain = float(payload.get("audio_scale", 1.0)) - 1
        sigma, share = _sound_share(timestep, options)
        audio = x[1] * share if gain else x[1]
        call = self.wrapped(self._forward, options)
        seen, heard = call(
            [x[0], audio], timestep, context, options, minimax_payload=payload, **more
        )
        return [seen, heard - gain * (audio - share * sigma * heard)]

    def _forward(
        self,
        x: list[torch.Tensor],
        timestep: torch.Tensor,
        context: torch.Tensor,
        transformer_options: dict[str, Any],
        minimax_payload: dict[str, Any],
        **more: Any,
    ) -> list[torch.Tensor]:
        run = self.pass_for(transformer_options, more | {"latent_shapes": None})
        sigma, share = _sound_share(timestep, transformer_options)
        tags = minimax_payload.get("text_token_tags")
        keyframes = _keyframes_in(minimax_payload, x[0])
        seen, heard = run.with_sound(
            x[0],
            x[1][0].permute(1, 2, 0),
            (1000 * sigma, 1000 * sigma * share),
            context,
            first=keyframes.get("first"),
            last=keyframes.get("last"),
            shows_picture=None if tags is None else tags == 0,
            **progress_in(transformer_options),
        )
        return [seen, heard.permute(2, 0, 1)[None]]
