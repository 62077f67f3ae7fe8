"""SparSP's pass in a Diffusers pipeline."""

import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from diffusers.models.modeling_outputs import Transformer2DModelOutput

from ._transformer_pass import TransformerPass, Weights

Pipeline = TypeVar("Pipeline")


def _check(model: Any) -> None:
    if type(model).__name__ not in KINDS:
        raise TypeError(f"SparSP takes the place of {' or '.join(KINDS)}, not {type(model)}")
    if model.is_cache_enabled or getattr(model, "hf_quantizer", None):
        raise ValueError("the transformer has a cache or is quantised; load it plainly")
    for name, processor in model.attn_processors.items():
        if type(processor).__name__ not in ("WanAttnProcessor", "MiniMaxH3AttnProcessor"):
            raise ValueError(f"{name} is a {type(processor).__name__}, which SparSP cannot follow")


def _adapters_of(model: torch.nn.Module) -> list[dict[str, torch.Tensor]]:
    """PEFT's layers that are active and not fused, each with its scale as its alpha."""
    adapters: dict[str, dict[str, torch.Tensor]] = {}
    layer: Any
    for path, layer in model.named_modules():
        if not hasattr(layer, "base_layer") or layer.disable_adapters or layer.merged:
            continue
        if not hasattr(layer, "lora_A"):
            raise ValueError(f"{path} has a {type(layer).__module__} adapter; fuse it first")
        for name in (name for name in layer.active_adapters if name in layer.lora_A):
            if name in layer.lora_variant:
                kind = type(layer.lora_variant[name]).__name__
                raise ValueError(f"the adapter {name} is a {kind}; call fuse_lora() first")
            down, up = layer.lora_A[name], layer.lora_B[name]
            parts = {"lora_A.weight": down.weight, "lora_B.weight": up.weight}
            parts["alpha"] = torch.tensor(float(layer.scaling[name] * len(down.weight)))
            if up.bias is not None:
                parts["diff_b"] = up.bias.float() * layer.scaling[name]
            adapters.setdefault(name, {}).update({f"{path}.{n}": t for n, t in parts.items()})
    return list(adapters.values())


class AcceleratedTransformer(torch.nn.Module):
    """It has no parameters, so moving the pipeline leaves the weights on the host."""

    place: torch.Tensor

    def __init__(self, model: Any, pipeline: Any, options: Mapping[str, object]) -> None:
        super().__init__()
        self.config, self.dtype = model.config, model.dtype
        self.register_buffer("place", torch.empty(0, device=model.device), persistent=False)
        self._pipeline, self._options = weakref.ref(pipeline), options
        self._weights = {
            name.replace(".base_layer.", "."): tensor
            for name, tensor in model.to("cpu").state_dict().items()
            if ".lora_" not in name
        }
        self._adapters = _adapters_of(model)
        self._scale = 1.0
        self._pass = self._open()

    def _open(self) -> TransformerPass:
        loras: list[tuple[Weights, float]] = [(one, self._scale) for one in self._adapters]
        return TransformerPass(self._weights, config=self.config, loras=loras, **self._options)

    @property
    def device(self) -> torch.device:
        return self.place.device

    def cache_context(self, *_: object, **__: object) -> AbstractContextManager[None]:
        return nullcontext()

    def load_lora_adapter(self, *_: object, **__: object) -> None:
        raise RuntimeError("load and set LoRAs before sparsp.accelerate()")

    def unload(self) -> None:
        self._pass.unload()

    def _scaled(self, attention_kwargs: Mapping[str, float] | None) -> TransformerPass:
        scale = (attention_kwargs or {}).get("scale", 1.0)
        if scale != self._scale and self._adapters:
            self._scale = scale
            self._pass = self._open()
        return self._pass


class AcceleratedWan(AcceleratedTransformer):
    def _step(self) -> tuple[int, int]:
        pipeline = self._pipeline()
        if pipeline is None or getattr(pipeline, "_current_timestep", None) is None:
            return 0, 1
        timesteps = pipeline.scheduler.timesteps
        return int((timesteps > pipeline.current_timestep).sum()), len(timesteps)

    def forward(
        self,
        hidden_states: torch.Tensor,
        timestep: torch.Tensor,
        encoder_hidden_states: torch.Tensor,
        encoder_hidden_states_image: torch.Tensor | None = None,
        return_dict: bool = True,
        attention_kwargs: Mapping[str, float] | None = None,
    ) -> Any:
        batch, _, frames = hidden_states.shape[:3]
        if timestep.ndim == 2:
            by_frame = timestep.reshape(batch, frames, -1)
            timestep = by_frame[..., 0]
            if (by_frame != timestep[..., None]).any():
                raise ValueError("timestep differs within a frame, which SparSP does not take")
        image = encoder_hidden_states_image
        if image is not None:
            image = image.reshape(batch, -1, image.shape[-1])
        step, steps = self._step()
        sample = self._scaled(attention_kwargs)(
            hidden_states, timestep, encoder_hidden_states, image, step=step, steps=steps
        )
        return Transformer2DModelOutput(sample=sample) if return_dict else (sample,)


class AcceleratedH3(AcceleratedTransformer):
    """Diffusers gives it rows of tokens, whose positions say what picture they form."""

    def forward(
        self,
        hidden_states: torch.Tensor,
        audio_hidden_states: torch.Tensor,
        encoder_hidden_states: torch.Tensor,
        timestep: torch.Tensor,
        timestep_indices: torch.Tensor,
        token_tags: torch.Tensor,
        position_ids: torch.Tensor,
        video_indices: torch.Tensor,
        audio_indices: torch.Tensor,
        text_indices: torch.Tensor,
        attention_kwargs: Mapping[str, float] | None = None,
        return_dict: bool = True,
    ) -> Any:
        positions = position_ids[video_indices]
        size = tuple(len(positions[:, axis].unique()) for axis in (1, 2))
        tokens = hidden_states.unflatten(2, (-1, 2, 2)).unflatten(1, (-1, *size))
        planes = tokens.permute(0, 4, 1, 2, 5, 3, 6).flatten(5, 6).flatten(3, 4)
        count = int((video_indices < audio_indices[0]).sum()) // (size[0] * size[1])
        is_first = positions[:: size[0] * size[1], 0] == len(text_indices)
        keyframes = {"first" if is_first[i] else "last": planes[0, :, i] for i in range(count)}
        times = timestep[
            timestep_indices[torch.stack([video_indices[-1], audio_indices[-1]])]
        ].tolist()
        scheduler = getattr(self._pipeline(), "scheduler", None)
        video, audio = self._scaled(attention_kwargs).with_sound(
            planes[:, :, count:],
            audio_hidden_states[0].unflatten(0, (2, -1)),
            (1000 * (1 - times[0]), 1000 * (1 - times[1])),
            encoder_hidden_states,
            first=keyframes.get("first"),
            last=keyframes.get("last"),
            shows_picture=token_tags[text_indices] == 0,
            step=getattr(scheduler, "step_index", None) or 0,
            steps=getattr(scheduler, "num_inference_steps", None) or 1,
        )
        video = video.unflatten(4, (-1, 2)).unflatten(3, (-1, 2)).permute(0, 2, 3, 5, 1, 4, 6)
        rows = torch.cat([torch.zeros_like(tokens[:, :count]), -video], 1).reshape(
            hidden_states.shape
        )
        samples = rows, -audio.reshape(audio_hidden_states.shape)
        return (
            SimpleNamespace(sample=samples[0], audio_sample=samples[1]) if return_dict else samples
        )


KINDS = {"WanTransformer3DModel": AcceleratedWan, "MiniMaxH3Transformer3DModel": AcceleratedH3}


def accelerate(pipeline: Pipeline, **options: object) -> Pipeline:
    """Puts SparSP in the place of a Wan or H3 pipeline's transformers, with the LoRAs set now.

    The options are TransformerPass's. Returns the same pipeline.
    """
    names = [n for n in ("transformer", "transformer_2") if getattr(pipeline, n, None) is not None]
    if not names:
        raise TypeError(f"{type(pipeline).__name__} is not a Diffusers pipeline with a transformer")
    models = {name: getattr(pipeline, name) for name in names}
    for model in models.values():
        _check(model)
    made = {n: KINDS[type(model).__name__](model, pipeline, options) for n, model in models.items()}
    for name, transformer in made.items():
        setattr(pipeline, name, transformer)

    def make_room(*_: object) -> None:
        for transformer in made.values():
            transformer.unload()

    # PyTorch cannot take back what SparSP holds on a card, and decoding needs much of it.
    if (vae := getattr(pipeline, "vae", None)) is not None:
        vae.decoder.register_forward_pre_hook(make_room)
    return pipeline
