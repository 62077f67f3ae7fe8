"""What Diffusers computes from a folder, on the CPU."""

from dataclasses import dataclass

import diffusers
import numpy as np
import torch
from PIL import Image

NAMES = {"frames": "num_frames", "steps": "num_inference_steps"}
NAMES |= {"guidance": "guidance_scale", "guidance_2": "guidance_scale_2"}


@dataclass
class Expected:
    token_ids: list
    latents: np.ndarray
    frames: np.ndarray


def run_diffusers(model, settings, scheduler=None, noise=None, prepare=None, dtype=torch.float32):
    loader = diffusers.DiffusionPipeline
    if "image" in settings:
        loader = diffusers.WanImageToVideoPipeline
    if "video" in settings:
        loader = diffusers.WanVideoToVideoPipeline
    pipeline = loader.from_pretrained(model, dtype=dtype)
    pipeline.set_progress_bar_config(disable=True)
    if scheduler is not None:
        pipeline.scheduler = scheduler
    if prepare is not None:
        prepare(pipeline)
    token_ids, latents, first_frames = [], [], []

    def keep_ids(_encoder, inputs):
        if len(inputs) == 2:
            token_ids.append(inputs[0][inputs[1] > 0].tolist())

    def keep_latents(_pipeline, _step, _timestep, values):
        latents.append(values["latents"].float().cpu().numpy())
        return values

    pipeline.text_encoder.register_forward_pre_hook(keep_ids)
    pipeline.transformer.register_forward_pre_hook(
        lambda _model, _, named: first_frames.append(named["hidden_states"][:, :, 0]),
        with_kwargs=True,
    )
    arguments = {NAMES.get(name, name): value for name, value in settings.items()}
    generator = torch.Generator("cpu").manual_seed(arguments.pop("seed"))
    for name in {"image", "last_image"} & set(arguments):
        arguments[name] = Image.open(arguments[name])
    frames = pipeline(
        **arguments,
        generator=generator,
        latents=noise,
        callback_on_step_end=keep_latents,
        output_type="np",
    ).frames[0]
    if "image" in arguments and pipeline.config.expand_timesteps:
        latents[-1][:, :, 0] = first_frames[-1]  # as the pipeline does after its last callback
    return Expected(token_ids, latents[-1], frames)
