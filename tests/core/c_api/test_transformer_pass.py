"""The C functions, through ctypes, against Diffusers."""

import ctypes as c
import json

import diffusers
import torch
from reference.adapters import draw_lora, linear_layers_of
from support.program import BIN, relative_error


def struct(kinds):
    fields = [(name, kind) for names, kind in kinds for name in names.split()]
    return type("Struct", (c.Structure,), {"_fields_": fields})


Weight = struct(
    [("name type", c.c_char_p), ("shape", c.POINTER(c.c_int64)), ("dimensions", c.c_size_t)]
    + [("data", c.c_void_p), ("bytes", c.c_size_t)]
)
Weights = struct(
    [("size", c.c_size_t), ("file", c.c_char_p), ("tensors", c.POINTER(Weight))]
    + [("count", c.c_size_t), ("config", c.c_char_p), ("strength", c.c_double)]
)
Tensors = struct(
    [("size", c.c_size_t)]
    + [("batch frames rows columns text_tokens image_tokens step steps card", c.c_int32)]
    + [("latents timesteps text image prediction stream", c.c_void_p)]
)


@torch.no_grad()
def test_a_folder_with_a_lora_of_tensors(models):
    library = c.CDLL(BIN.parent / "lib" / "libsparsp_core.so")
    library.sparsp_last_error.restype = c.c_char_p
    folder = models["wan-14b"] / "transformer"
    theirs = diffusers.WanTransformer3DModel.from_pretrained(folder, dtype=torch.float32)
    layers = linear_layers_of(folder.parent)
    lora = draw_lora(layers, 1)
    for layer in layers:
        change = lora[f"{layer}.lora_B.weight"] @ lora[f"{layer}.lora_A.weight"]
        theirs.get_submodule(layer).weight += 0.5 * change
    tensors = [
        Weight(name.encode(), b"F32", (c.c_int64 * 2)(*t.shape), 2, t.data_ptr(), t.nbytes)
        for name, t in lora.items()
    ]
    size, config = c.sizeof(Weights), json.dumps(dict(theirs.config), default=str).encode()
    adapter = Weights(size, None, (Weight * len(tensors))(*tensors), len(tensors), None, 0.5)
    handle = c.c_void_p()
    status = library.sparsp_pass_open(
        c.byref(Weights(size, bytes(folder), config=config)),
        (c.POINTER(Weights) * 2)(c.pointer(adapter)),
        (c.c_char_p * 4)(b"device=cpu", b"ranks=2", b"speed=exact"),
        c.byref(handle),
    )
    assert status == 0, library.sparsp_last_error()

    latents, text = torch.randn(1, 16, 2, 4, 6), torch.randn(1, 9, theirs.config.text_dim)
    timesteps, prediction = torch.full((1, 2), 700.0), torch.empty_like(latents)
    given = Tensors(c.sizeof(Tensors), 1, 2, 4, 6, 9, 0, 0, 1, -1)
    assert library.sparsp_pass_run(handle, c.byref(given), None) != 0
    assert b"null pointer" in library.sparsp_last_error()
    given.latents, given.timesteps = latents.data_ptr(), timesteps.data_ptr()
    given.text, given.prediction = text.data_ptr(), prediction.data_ptr()
    assert library.sparsp_pass_run(handle, c.byref(given), None) == 0
    expected = theirs(latents, timesteps[:, 0], text).sample
    assert relative_error(prediction.numpy(), expected.numpy()) < 1e-4
    assert library.sparsp_pass_unload(handle) == 0
    library.sparsp_pass_close(handle)
