"""What Diffusers computes from a folder, in fp32 on the CPU."""

from dataclasses import dataclass

import diffusers
import numpy as np
import torch


@dataclass
class Expected:
    token_ids: list
    latents: np.ndarray
    frames: np.ndarray


def run_diffusers(model, settings, scheduler=None, noise=None):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(model, dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    if scheduler is not None:
        pipeline.scheduler = scheduler
    token_ids, latents = [], []
    pipeline.text_encoder.register_forward_pre_hook(
        lambda _, inputs: token_ids.append(inputs[0][inputs[1] > 0].tolist())
    )

    def keep_latents(_pipeline, _step, _timestep, values):
        latents.append(values["latents"].numpy())
        return values

    frames = pipeline(
        prompt=settings["prompt"],
        negative_prompt=settings.get("negative_prompt", ""),
        width=settings["width"],
        height=settings["height"],
        num_frames=settings["frames"],
        num_inference_steps=settings["steps"],
        guidance_scale=settings["guidance"],
        generator=torch.Generator("cpu").manual_seed(settings["seed"]),
        latents=noise,
        callback_on_step_end=keep_latents,
    ).frames[0]
    return Expected(token_ids, latents[-1], frames)
