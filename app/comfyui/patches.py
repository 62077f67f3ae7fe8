"""What other nodes have done to a model: LoRAs become SparSP's, and the rest is refused."""

from collections.abc import Mapping
from typing import Any

import torch

# The names of an adapter's tensors, in ComfyUI's order. Those in brackets are not taken.
ROLES = {
    "lora": ("lora_up.weight", "lora_down.weight", "alpha", "(mid)", "(DoRA)", "(reshape)"),
    "loha": ("hada_w1_a", "hada_w1_b", "alpha", "hada_w2_a", "hada_w2_b")
    + ("(Tucker)", "(Tucker)", "(DoRA)"),
    "lokr": ("lokr_w1", "lokr_w2", "alpha", "lokr_w1_a", "lokr_w1_b", "lokr_w2_a", "lokr_w2_b")
    + ("(Tucker)", "(DoRA)"),
}
# Those that change what the stock model computes.
INNER_OPTIONS = ("patches", "patches_replace", "optimized_attention_override", "rope_options")


def refuse(what: str) -> None:
    raise ValueError(f"SparSP cannot apply {what}; remove that node, or use the stock loader")


def _tensors_of(key: str, patch: Any) -> dict[str, torch.Tensor]:
    layer, _, kind = key.rpartition(".")
    if isinstance(patch, tuple) and len(patch) == 2 and patch[0] == "diff" and len(patch[1]) == 1:
        role = {"weight": "diff", "bias": "diff_b", "modulation": "diff_m"}.get(kind)
        if role is not None:
            return {f"{layer}.{role}": patch[1][0]}
    name = str(getattr(patch, "name", patch[0] if isinstance(patch, tuple) else "merge"))
    if name not in ROLES or kind != "weight":
        refuse(f"the {name:.20} patch of {key}")
    tensors = {}
    for role, value in zip(ROLES[name], patch.weights, strict=True):
        if value is not None and role.startswith("("):
            refuse(f"the {name} {role} patch of {key}")
        if value is not None:
            tensors[f"{layer}.{role}"] = torch.as_tensor(value)
    return tensors


def loras_of(patcher: Any) -> list[tuple[Mapping[str, torch.Tensor], float]]:
    """No file's name comes with a patch, so they are grouped by their turn and strength."""
    groups: dict[tuple[int, float], dict[str, torch.Tensor]] = {}
    for key, patches in patcher.patches.items():
        for turn, (strength, patch, model_strength, offset, function) in enumerate(patches):
            if model_strength != 1 or offset is not None or function is not None:
                refuse(f"the merge or the partial patch of {key}")
            groups.setdefault((turn, strength), {}).update(_tensors_of(key, patch))
    return [(tensors, strength) for (_, strength), tensors in groups.items()]


def check_patcher(patcher: Any) -> None:
    for name in patcher.object_patches:
        if name.startswith("diffusion_model"):
            refuse(f"the object patch of {name}")
    for name in ("weight_wrapper_patches", "injections", "hook_patches"):
        if getattr(patcher, name, None):
            refuse(f"{name.replace('_', ' ')} ({next(iter(getattr(patcher, name)))})")


def check_call(options: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
    for name in INNER_OPTIONS:
        if value := options.get(name):
            refuse(f"{name} ({', '.join(map(str, value))})" if isinstance(value, dict) else name)
    for name, value in arguments.items():
        if value is not None:
            refuse(f"the model's input {name}")
