"""ComfyUI's quantised layers. Each function gives the tensors of a file, and the weight meant."""

import json

import torch
from comfy_kitchen.tensor import TensorCoreNVFP4Layout, TensorWiseINT8Layout


def marker(**settings):
    return torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)


def convrot(weight):
    values, params = TensorWiseINT8Layout.quantize(weight, convrot=True, per_channel=True)
    tensors = {"weight": values, "weight_scale": params.scale}
    tensors["comfy_quant"] = marker(format="int8_tensorwise", convrot=True, convrot_groupsize=256)
    return tensors, TensorWiseINT8Layout.dequantize(values, params)


def nvfp4_with_awq(weight):
    gains = torch.rand(weight.shape[1], device=weight.device) + 0.5
    values, params = TensorCoreNVFP4Layout.quantize(weight / gains)
    tensors = {"weight": values, "weight_scale": params.block_scale, "weight_scale_2": params.scale}
    tensors |= {"pre_quant_scale": gains, "comfy_quant": marker(format="nvfp4")}
    return tensors, TensorCoreNVFP4Layout.dequantize(values, params) * gains
