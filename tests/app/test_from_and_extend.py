import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from reference.checkpoints import read_weights, write_weights
from reference.pictures import draw_picture
from reference.single_files import save
from support.interrupted import follow_advice, interrupt
from support.program import ROOT, as_options, assert_refused, run, run_json

pytestmark = pytest.mark.usefixtures("ffmpeg")

CLIP = {"prompt": "a fox", "width": 64, "height": 48, "frames": 9, "steps": 4, "seed": 5}
CPU = ("--device", "cpu")


def write_lora(file, seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = {"lora_down": (2, 512), "lora_up": (512, 2)}
    tensors = {n: torch.randn(shape, generator=generator) / 8 for n, shape in shapes.items()}
    return save({f"blocks.0.attn1.to_v.{n}.weight": t for n, t in tensors.items()}, file)


@pytest.fixture
def made(models, tmp_path):
    """A clip with every kind of input, none of which lies beside it."""
    home = tmp_path / "private"
    shutil.copytree(models["wan-a14b-i2v"], home / "model")
    for seed, name in enumerate(("first", "last")):
        draw_picture(100, 48, seed).save(home / f"{name}.png")
    write_lora(home / "style.safetensors", 1)
    np.save(home / "mask.npy", np.ones((1, 1), bool))
    files = {"model": "model", "image": "first.png", "last_image": "last.png"}
    files |= {"lora": "style.safetensors:0.5,1", "sparsity": "mask.npy"}
    rest = {"switch_step": 1, "guidance": 2, "crf": 30, "codec": "hevc", "output": "../a.mp4"}
    run_json("generate", *as_options(CLIP | files | rest), *CPU, cwd=home)
    return tmp_path / "a.mp4"


def again(video, *more):
    return run("generate", "--from", video, *CPU, "-o", video.with_name("b.mp4"), *more)


def is_made_again(video, *more):
    result = again(video, *more)
    assert result.returncode == 0, result.stderr
    return video.with_name("b.mp4").read_bytes() == video.read_bytes()


def test_a_clip_knows_its_files_by_name_and_contents_but_not_their_folders(made):
    assert is_made_again(made)
    assert b"private" not in made.read_bytes()
    request = run_json("inspect", made)["request"]
    parts = {"transformer", "transformer_2", "vae", "text_encoder", "tokenizer"}
    assert set(request["parts"]) == parts
    assert set(request["digests"]) == parts | {"config", "start_image", "last_image", "mask"}
    assert request["loras"][0]["file"] == "style.safetensors" and request["loras"][0]["digest"]


def test_other_flags_change_it_and_what_follows_from_them(made):
    def differences(*more):
        assert not is_made_again(made, *more)
        return set(run_json("compare", made, made.with_name("b.mp4"))["differences"])

    assert differences("--seed", 6) == {"seed"}
    assert differences("--guidance", 3) == {"guidance", "guidance_2"}
    assert differences("--steps", 3) >= {"steps", "switch_step"}
    assert is_made_again(made, "--steps", 4, "--guidance", "2.0")


def test_on_another_computer_it_asks_for_the_model(made, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    assert_refused(again(made), "--model")
    for name in ("first.png", "last.png", "style.safetensors", "mask.npy"):
        (tmp_path / "private" / name).rename(tmp_path / name)
    assert is_made_again(made, "--model", tmp_path / "private/model")


def test_a_namesake_is_not_taken_for_the_file(made, tmp_path):
    home = tmp_path / "private"
    weights = read_weights(home / "model/vae")
    write_weights(home / "model/vae", {name: tensor * 1.01 for name, tensor in weights.items()})
    write_lora(home / "style.safetensors", 2)
    draw_picture(100, 48, 7).save(home / "last.png")
    given = []
    for words, flag, value in (
        ("another last image", "--last-image", home / "last.png"),
        ("another vae", "--vae", home / "model/vae"),
        ("another LoRA named style", "--lora", home / "style.safetensors"),
    ):
        assert_refused(again(made, *given), words, flag)
        given += [flag, value]
    assert not is_made_again(made, *given)


def test_a_video_has_no_say_in_what_is_written(tmp_path):
    run_json("generate", *as_options(CLIP), *CPU, "-o", tmp_path / "a.mp4")
    request = run_json("inspect", tmp_path / "a.mp4")["request"]

    def with_comment(comment):
        tag = ("-c", "copy", "-metadata", f"comment={comment}", "-y", tmp_path / "c.mp4")
        subprocess.run(["ffmpeg", "-v", "error", "-i", tmp_path / "a.mp4", *tag], check=True)
        return again(tmp_path / "c.mp4")

    more = dict.fromkeys(("save_latents", "output", "checkpoint"), str(tmp_path / "unasked.y4m"))
    assert with_comment(json.dumps(request | more)).returncode == 0
    assert not (tmp_path / "unasked.y4m").exists()
    assert_refused(with_comment("my holiday"), "holds no request")
    assert_refused(with_comment(json.dumps(request | {"version": 9})), "later SparSP")
    assert_refused(with_comment(json.dumps(request | {"loras": [3]})), "malformed")
    assert_refused(with_comment(json.dumps(request | {"digests": {"vae": 3}})), "malformed")
    assert_refused(run("generate", "--from", tmp_path / "a.mp4", "-o", tmp_path / "a.mp4"), "input")


def test_a_video_of_version_1_is_made_again(tmp_path):
    old = ROOT / "tests/formats/version-1.mp4"
    run_json("generate", "--from", old, *CPU, "-o", tmp_path / "a.mp4")
    assert run_json("compare", old, tmp_path / "a.mp4")["psnr"] > 40


def frames_of(name):
    files = sorted(name.parent.glob(f"{name.stem}_*.png"))
    return np.stack([np.asarray(Image.open(file), float) for file in files])


@pytest.mark.parametrize("family", ["wan-a14b-i2v", "wan-5b"])
def test_an_extension_follows_without_a_repeat_or_a_jump(family, models, tmp_path):
    """Random weights keep nothing of their start image's colours."""
    settings = CLIP | {"model": models[family], "height": 64}
    picture = np.asarray(draw_picture(64, 64)) * [0.5, 0.3, 0.2] + [100, 60, 120]
    for index in range(3):
        Image.fromarray(picture.astype(np.uint8) + index).save(tmp_path / f"old_{index:04}.png")
    common = (*as_options(settings), *CPU)
    run_json("generate", *common, "--extend", "old.png", "-o", "long.png", cwd=tmp_path)
    run_json("generate", *common, "--image", "old_0002.png", "-o", "new.png", cwd=tmp_path)
    old, long, new = (frames_of(tmp_path / name) for name in ("old", "long", "new"))
    assert len(long) == 3 + 8 and (long[:3] == old).all()
    for channel in range(3):
        # Each level has become one other, in every frame alike.
        levels = np.unique(256 * new[1:, ..., channel] + long[3:, ..., channel])
        assert len(levels) == len(np.unique(new[1:, ..., channel]))
    assert np.abs(new[1].mean((0, 1)) - old[-1].mean((0, 1))).max() > 10
    assert np.abs(long[3].mean((0, 1)) - old[-1].mean((0, 1))).max() < 1


def test_a_clip_is_extended_with_its_own_settings_again_and_again(made):
    for source, result, frames in (("a", "c", 17), ("c", "d", 25)):
        asked = ("--extend", f"{source}.mp4", *CPU, "-o", f"{result}.mp4")
        request = run_json("generate", *asked, cwd=made.parent)["request"]
        assert (request["prompt"], len(request["loras"])) == ("a fox", 1)
        assert "last_image" not in request
        assert run_json("inspect", made.with_stem(result))["frames"] == frames
    assert is_made_again(made.with_stem("d"))


def test_an_interrupted_extension_goes_on_whole(models, tmp_path):
    source = ("-f", "lavfi", "-i", "testsrc=100x50:12", "-frames", "6", tmp_path / "old.mp4")
    subprocess.run(["ffmpeg", "-v", "error", *source], check=True)
    settings = {"model": models["wan-a14b-i2v"], "prompt": "a", "frames": 5, "steps": 40}
    asked = (*as_options(settings), *CPU, "--extend", "old.mp4")
    follow_advice(interrupt(tmp_path / "a.mp4.checkpoint", *asked, "-o", "a.mp4"), tmp_path)
    run_json("generate", *asked, "-o", "b.mp4", cwd=tmp_path)
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()
    shown = run_json("inspect", tmp_path / "a.mp4")
    assert [shown[name] for name in ("width", "height", "frames", "fps")] == [96, 48, 10, 12]
    text_only = ("generate", "--prompt", "a", "--extend", tmp_path / "old.mp4", "--dry-run")
    assert_refused(run(*text_only), "cannot extend")
