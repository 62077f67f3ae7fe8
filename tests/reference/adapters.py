"""Random LoRAs."""

import torch
from reference.checkpoints import read_weights


def linear_layers_of(model):
    """The blocks' linear layers, as {name: shape}."""
    tensors = read_weights(model / "transformer").items()
    return {
        n.removesuffix(".weight"): t.shape
        for n, t in tensors
        if t.ndim == 2 and n.startswith("blocks")
    }


def draw_lora(layers, seed, down="lora_A", up="lora_B", alpha=None):
    torch.manual_seed(seed)
    tensors, rank = {}, 3 + seed
    for layer, (outputs, inputs) in layers.items():
        tensors[f"{layer}.{down}.weight"] = torch.randn(rank, inputs) / inputs**0.5
        tensors[f"{layer}.{up}.weight"] = torch.randn(outputs, rank) / 8
        tensors |= {} if alpha is None else {f"{layer}.alpha": torch.tensor(alpha)}
    return tensors
