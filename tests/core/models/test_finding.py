"""Which files a run takes, in folders as users keep them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from reference.adapters import draw_lora, linear_layers_of
from reference.checkpoints import read_weights, write_tiny_model, write_weights
from reference.comfyui import lay_out_comfyui
from reference.pictures import draw_picture
from reference.single_files import T5_OF_WAN, TRANSFORMER, renamed, save, with_tokenizer
from support.program import DEMO, Denoised, as_options, assert_refused, run, run_json

SETTINGS = {"prompt": "a fox", "width": 32, "height": 32, "frames": 5, "steps": 4, "device": "cpu"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"), 1, 1, "wan-a14b")


@pytest.fixture
def root(folder, tmp_path):
    return lay_out_comfyui(folder, tmp_path / "ComfyUI" / "models").parent


def save_experts(folder, root, *names):
    return [
        save(
            renamed(read_weights(folder / part), TRANSFORMER),
            root / "diffusion_models" / f"{name}.safetensors",
        )
        for part, name in zip(("transformer", "transformer_2"), names, strict=False)
    ]


@pytest.fixture
def pair(folder, root):
    return save_experts(folder, root, "t2v_high_noise", "t2v_low_noise")


def trying(model, *arguments):
    return ("generate", "--model", model, *as_options(SETTINGS), "--dry-run", *arguments)


def files_of(model, *arguments, **options):
    report = run_json(*trying(model, *arguments), **options)
    return {file["part"]: Path(file["path"]) for file in report["files"]}


def experts_of(*arguments):
    files = files_of(*arguments)
    return [files.get("transformer"), files.get("transformer_2")]


@pytest.mark.parametrize(
    "names",
    [
        ("Wan2_2-A14B_HIGH_fp8_e4m3fn_scaled_KJ", "Wan2_2-A14B-LOW_fp8_e4m3fn_scaled_KJ"),
        ("smoothMixWan22_t2vHighV20", "smoothMixWan22_t2vLowV20"),
        ("wan22_highnoise_fp16", "wan22_lownoise_fp8"),
        ("remix_H", "remix_L"),
        ("wan/high/model", "wan/low/model"),
        ("万相_高噪", "万相_低噪"),
        ("a14b_high_noise_4step_1030", "a14b_low_noise_4step_1022"),
    ],
)
def test_experts_pair_however_they_are_spelt(names, folder, root):
    experts = save_experts(folder, root, *names)
    for model in (*experts, root, root.parent):
        assert experts_of(model) == experts


def test_experts_keep_to_their_own_model_and_order(folder, root, pair):
    others = save_experts(folder, root, "anime_high_noise", "anime_low_noise")
    assert experts_of(others[1]) == others
    assert experts_of(pair[1], "--model-2", pair[0]) == pair
    assert_refused(run(*trying(root)), "several models", pair[0], others[0])
    assert_refused(run(*trying(pair[0], "--model-2", others[0])), "low-noise one is needed")
    (copy,) = save_experts(folder, root, "unnamed")
    assert_refused(run(*trying(copy, "--model-2", copy)), "same expert")


def test_a_lone_expert_runs_only_when_asked_to(folder, root):
    (high,) = save_experts(folder, root, "Wan2_2_HIGH_fp8")
    assert_refused(run(*trying(high)), "low-noise expert", "--model-2 none")
    assert experts_of(high, "--model-2", "none") == [high, None]


@pytest.mark.parametrize(
    ("names", "experts"),
    [
        (["style_HIGH_fp16"], [["high"]]),
        (["dance_H", "dance_L"], [["high"], ["low"]]),
        (["high_noise/style", "low_noise/style"], [["high"], ["low"]]),
        (["Seko/low_noise_model", "4step_HIGH_rank64"], [["low"], ["high"]]),
        (["high_heels", "low_angle_shot", "vitamin_H"], [["high", "low"]] * 3),
    ],
)
def test_a_lora_is_found_by_name_and_goes_on_its_expert(names, experts, folder, root, pair):
    lora = draw_lora(linear_layers_of(folder), 0)
    files = [save(lora, root / "loras" / "wan" / f"{name}.safetensors") for name in names]
    arguments = trying(root, *(word for name in names for word in ("--lora", name)))
    report = run_json(*arguments)
    assert [(Path(e["file"]), e["experts"]) for e in report["loras"]] == list(
        zip(files, experts, strict=True)
    )
    log = run(*arguments).stderr
    assert all(str(file) in log for file in (*files, *pair))
    assert ("-noise expert" in log) == (len(experts[0]) == 1)


def test_extra_model_paths_leads_to_parts_and_loras(folder, root, pair, tmp_path):
    disk = tmp_path / "other disk"
    disk.mkdir()
    for kind in ("vae", "text_encoders"):
        shutil.move(root / kind, disk / kind)
    lora = save(draw_lora(linear_layers_of(folder), 0), disk / "styles" / "ink.safetensors")
    settings = root.parent / "extra_model_paths.yaml"
    settings.write_bytes(
        b"\xef\xbb\xbf# mine\r\nempty:\r\ndisk:\r\n  base_path: '~/other disk'\r\n"
        b"  is_default: true\r\n  vae: vae\r\n  clip: |\r\n    none\r\n    text_encoders\\\r\n"
        b"  loras: styles/\r\n"
    )
    files = files_of(root, "--lora", "ink.safetensors", env={"HOME": str(tmp_path)})
    assert files["lora"] == lora and files["vae"].is_relative_to(disk)
    assert files["text_encoder"].is_relative_to(disk)
    settings.write_text("disk:\n  vae: [a\n")
    assert_refused(run(*trying(root)), settings, "line")


def test_parts_that_differ_are_named_unless_one_is_the_published_one(folder, root, pair):
    encoder = read_weights(folder / "text_encoder")
    own = root / "text_encoders" / "two.safetensors"
    wider = save(
        with_tokenizer({n: t.float() for n, t in encoder.items()}, folder), own.with_stem("wider")
    )
    assert files_of(root)["text_encoder"] == wider
    tuned = {n: t.float() * (1 + 0.2 * torch.randn(t.shape)) for n, t in encoder.items()}
    save(with_tokenizer(tuned, folder), wider)
    assert_refused(run(*trying(root)), "--text-encoder", own, wider)
    published = own.rename(own.with_stem("umt5_xxl_fp16"))
    assert files_of(root)["text_encoder"] == published


def test_a_part_that_cannot_work_is_passed_over_or_named(folder, root, pair):
    vae = root / "vae" / "wan" / "one.safetensors"
    shutil.copy(vae, root / "vae" / "qwen_image_vae.safetensors")
    assert files_of(root)["vae"] == vae
    cut = vae.rename(vae.with_stem("wan_2.1_vae"))
    cut.write_bytes(cut.read_bytes()[:-100])
    assert_refused(run(*trying(root)), cut, "download it again")


def test_another_models_tokenizer_is_not_taken(folder, root, pair):
    encoders = root / "text_encoders"
    save(read_weights(folder / "text_encoder"), encoders / "two.safetensors")
    shutil.copy(DEMO / "tokenizer" / "tokenizer.json", encoders)
    assert_refused(run(*trying(root)), "another model's tokenizer", "--tokenizer")
    shutil.copytree(folder / "tokenizer", encoders / "umt5-xxl")
    assert files_of(root)["tokenizer"].parent == encoders / "umt5-xxl"


def test_the_makers_folder_needs_only_its_pickles_replaced(folder, root, tmp_path):
    release = tmp_path / "Wan2.2-T2V-A14B"
    for part, name in (("transformer", "high_noise_model"), ("transformer_2", "low_noise_model")):
        (release / name).mkdir(parents=True)
        write_weights(release / name, renamed(read_weights(folder / part), TRANSFORMER), 3)
    shutil.copytree(folder / "tokenizer", release / "google" / "umt5-xxl")
    encoder = renamed(read_weights(folder / "text_encoder"), T5_OF_WAN)
    torch.save(encoder, release / "models_t5_umt5-xxl-enc-bf16.pth")
    shutil.copy(root / "vae" / "wan" / "one.safetensors", release / "Wan2.1_VAE.safetensors")
    assert_refused(run(*trying(release)), "enc-bf16.pth", "pickle", ".safetensors")
    save(encoder, release / "models_t5_umt5-xxl-enc-bf16.safetensors")
    ours, expected = (Denoised(tmp_path, model=model, **SETTINGS) for model in (release, folder))
    assert np.array_equal(ours.latents, expected.latents)


def test_clip_in_wans_own_names_gives_the_same_video(tmp_path):
    model = write_tiny_model(tmp_path / "model", 1, 1, "wan-i2v")
    clip = read_weights(model / "image_encoder")
    for name in [name for name in clip if "q_proj" in name]:
        parts = [clip.pop(name.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
        clip[name.replace("self_attn.q_proj", "attn.to_qkv")] = torch.cat(parts)
    rules = {r"^vision_model\.(embeddings\.)?": "visual.", "encoder.layers": "transformer"}
    rules |= {"class_embedding": "cls_embedding", "position_embedding.weight": "pos_embedding"}
    rules |= {"pre_layrnorm": "pre_norm", "post_layernorm": "post_norm", "layer_norm": "norm"}
    rules |= {"self_attn.out_proj": "attn.proj", "fc1": "0", "fc2": "2"}
    clip = renamed(clip, rules.items())
    clip["visual.head"] = clip.pop("visual_projection.weight").T.contiguous()
    clip["visual.cls_embedding"] = clip["visual.cls_embedding"][None, None]
    clip["visual.pos_embedding"] = clip["visual.pos_embedding"][None]
    draw_picture(32, 32).save(tmp_path / "start.png")
    settings = SETTINGS | {"model": model, "image": tmp_path / "start.png"}
    ours = Denoised(tmp_path, image_encoder=save(clip, tmp_path / "clip.safetensors"), **settings)
    assert np.array_equal(ours.latents, Denoised(tmp_path, **settings).latents)


def test_a_resumed_run_keeps_its_parts_when_others_arrive(folder, root, pair, tmp_path):
    first = Denoised(tmp_path, model=root, **SETTINGS)
    encoder = {n: 1.1 * t.float() for n, t in read_weights(folder / "text_encoder").items()}
    other = save(with_tokenizer(encoder, folder), root / "text_encoders" / "umt5_xxl.safetensors")
    resuming = ("generate", "--resume", first.file, "--dry-run")
    assert run_json(*resuming)["request"] == first.report["request"]
    assert_refused(run(*resuming, "--text-encoder", other), "its text encoder differs")
