import json
import math
import shutil
from collections import Counter

import pytest
import torch
from reference.checkpoints import write_descriptions, write_hollow_file, write_tiny_model
from reference.families import FAMILIES
from safetensors.torch import load_file, save_file
from support.program import TINY_VIDEO, assert_refused, run, run_json

SHARD = "transformer/diffusion_pytorch_model-00002-of-00003.safetensors"
VAE = "vae/diffusion_pytorch_model.safetensors"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loader_asks_for_exactly_the_tensors_of_a_full_size_model(family, tmp_path):
    expected = Counter()
    for part, shapes in write_descriptions(tmp_path, family).items():
        write_hollow_file(tmp_path / part / "model.safetensors", shapes)
        for name, shape in shapes.items():
            is_encoder = part == "vae" and name.startswith(("encoder.", "quant_conv."))
            if not name.startswith(("visual_projection", "vision_model.post_layernorm")):
                expected["vae_encoder" if is_encoder else part] += math.prod(shape)
    described = run_json("inspect", tmp_path)
    if described["start_image"] == "none":
        del expected["vae_encoder"]
    assert described["parameters"] == expected


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_tiny_model(folder, seed=1, heads=1)
    return folder


@pytest.fixture
def model(intact, tmp_path):
    return shutil.copytree(intact, tmp_path / "my 模型")


def generate(model):
    return run("generate", "--model", model, *TINY_VIDEO, "-o", model.parent / "video.y4m")


def change(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.mark.parametrize(
    ("file", "values", "words"),
    [
        ("transformer/config.json", {"ffn_dim": 100}, "calls for [100, 128]"),
        ("transformer/config.json", {"num_layers": 4}, 'no tensor "blocks.3.'),
        ("transformer/config.json", {"num_layers": 2}, 'holds tensor "blocks.2.'),
        ("transformer/config.json", {"num_layers": "many"}, '"num_layers"'),
        ("transformer/config.json", {"num_attention_heads": 0}, '"num_attention_heads"'),
        ("transformer/config.json", {"attention_head_dim": 80}, "64 or 128"),
        ("transformer/config.json", {"in_channels": 48}, "a variant of Wan"),
        ("vae/config.json", {"dim_mult": []}, "dim_mult"),
        ("vae/config.json", {"latents_std": [1]}, "latents_std"),
        ("text_encoder/config.json", {"d_model": 64}, "shared.weight"),
        ("scheduler/scheduler_config.json", {"_class_name": "DDIMScheduler"}, "DDIMScheduler"),
        ("scheduler/scheduler_config.json", {"use_karras_sigmas": True}, "use_karras_sigmas"),
        ("tokenizer/tokenizer.json", {"model": {"type": "WordPiece"}}, "not Unigram or BPE"),
        ("model_index.json", {"_class_name": "FluxPipeline"}, "FluxPipeline"),
    ],
)
def test_a_config_that_does_not_fit_is_named(model, file, values, words):
    change(model / file, **values)
    assert_refused(generate(model), words)


@pytest.mark.parametrize("file", [SHARD, VAE, "vae/config.json", "tokenizer/tokenizer.json"])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
def test_a_truncated_file_is_named(model, file, share):
    contents = (model / file).read_bytes()
    (model / file).write_bytes(contents[: int(share * len(contents))])
    assert_refused(generate(model), file)
    assert [path.name for path in model.parent.iterdir()] == [model.name]


@pytest.mark.parametrize("file", [SHARD, "model_index.json", "text_encoder/config.json"])
def test_a_missing_file_is_named(model, file):
    (model / file).unlink()
    assert_refused(generate(model), file)


def test_a_pickle_is_never_opened(model):
    (model / VAE).rename(model / "vae" / "diffusion_pytorch_model.bin")
    assert_refused(generate(model), "pickle")


def test_a_shard_outside_the_folder_is_refused(model):
    index = model / "transformer" / "diffusion_pytorch_model.safetensors.index.json"
    change(index, weight_map={"proj_out.bias": f"../{VAE}"})
    assert_refused(generate(model), "outside its folder")


def test_configs_may_have_a_bom_and_crlf(model):
    for path in model.rglob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert generate(model).returncode == 0


def test_a_nan_in_the_weights_stops_the_run_without_a_video(model):
    tensors = {name: torch.full_like(t, math.nan) for name, t in load_file(model / SHARD).items()}
    save_file(tensors, model / SHARD)
    result = generate(model)
    assert result.returncode == 1
    assert "NaN or an infinity at step 1" in result.stderr
    assert not (model.parent / "video.y4m").exists()
