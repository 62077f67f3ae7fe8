import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from reference.checkpoints import read_weights, write_weights
from reference.diffusers_run import run_diffusers
from reference.pictures import draw_picture
from safetensors.numpy import load_file, save_file
from support.interrupted import follow_advice, interrupt, under_way
from support.program import (
    DEMO,
    Denoised,
    Video,
    as_options,
    assert_refused,
    psnr,
    read_y4m,
    relative_error,
    run,
    run_json,
)

LONG = {"prompt": "a red circle", "width": 64, "height": 48, "frames": 9, "steps": 40}
LONG |= {"sampler": "unipc", "precision": "fp32"}


def test_twenty_kills_change_no_bit(device, tmp_path):
    settings = LONG | {"steps": 150, "device": device, "ranks": 2, "strategy": "sparsp"}
    whole = Denoised(tmp_path / "whole", **settings)
    checkpoint, rng = tmp_path / "a.y4m.checkpoint", random.Random(1)
    arguments = (*as_options(settings), "--resume", checkpoint, "-o", "a.y4m")
    for _ in range(20):
        with under_way(checkpoint, *arguments) as process:
            time.sleep(rng.uniform(0, 2 * np.median(whole.report["step_seconds"])))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert not (tmp_path / "a.y4m").exists()
    report = run_json("generate", *arguments, "--save-latents", "end", cwd=tmp_path)
    assert report["first_step"] >= 20
    assert np.array_equal(load_file(tmp_path / "end")["latents"], whole.latents)
    assert (tmp_path / "a.y4m").exists() and not checkpoint.exists()


@pytest.mark.parametrize("family", ["wan-a14b-i2v", "wan-5b", "cogvideox-2b"])
def test_ctrl_c_says_how_to_go_on_and_other_ranks_can(family, models, device, tmp_path):
    settings = {"model": models[family], "prompt": "it's $HOME", "device": device, "steps": 25}
    settings |= {"width": 64, "height": 64, "frames": 9, "precision": "fp32"}
    if family.startswith("wan"):
        settings["image"] = tmp_path / "start.png"
        draw_picture(96, 96).save(settings["image"])
    whole = Denoised(tmp_path / "whole", **settings)
    name = "-it's a $(video).y4m"
    errors = interrupt(tmp_path / f"{name}.checkpoint", *as_options(settings), f"--output={name}")
    (tmp_path / "start.png").unlink(missing_ok=True)
    follow_advice(errors, tmp_path, f"--device {device} --ranks 3 --save-latents end")
    assert relative_error(load_file(tmp_path / "end")["latents"], whole.latents) < 1e-4
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, "end", "whole"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_comes_twice_still_saves_the_run(number, tmp_path):
    settings = LONG | {"width": 256, "height": 256, "device": "cpu"}
    with under_way(tmp_path / "a.y4m.checkpoint", *as_options(settings), "-o", "a.y4m") as process:
        for _ in range(2):
            process.send_signal(number)
            time.sleep(0.001)
        errors = process.stderr.read()
    assert process.returncode == 130 and "steps are saved" in errors


@pytest.fixture(scope="module")
def unfinished(tmp_path_factory):
    """Of a model whose folder's name is not UTF-8."""
    folder = tmp_path_factory.mktemp("unfinished")
    model = os.fsencode(folder) + b"/mod\xe8le"
    os.symlink(DEMO, model)
    interrupt(folder / "a.y4m.checkpoint", *as_options(LONG), "--model", model, "-o", "a.y4m")
    return folder / "a.y4m.checkpoint"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("--seed", 5), "its seed is 0, not 5"),
        (("--prompt", "a ring"), '"a red circle", not "a ring"'),
        (("--steps", 41), "its steps is 40, not 41"),
    ],
)
def test_a_checkpoint_serves_no_other_video(unfinished, change, words, tmp_path):
    before = unfinished.read_bytes()
    assert_refused(
        run("generate", "--resume", unfinished, *change, "-o", tmp_path / "a.y4m"), words
    )
    assert unfinished.read_bytes() == before


def test_a_checkpoint_serves_a_moved_model_but_no_changed_one(unfinished, tmp_path):
    model = shutil.copytree(DEMO, tmp_path / "moved")
    arguments = ("generate", "--resume", unfinished, "--dry-run")
    assert run(*arguments).returncode == run(*arguments, "--model", model).returncode == 0
    weights = read_weights(model / "transformer")
    write_weights(model / "transformer", {name: 2 * tensor for name, tensor in weights.items()})
    assert_refused(run(*arguments, "--model", model), "other weights")


def test_a_later_version_and_a_cut_file_are_refused(unfinished, tmp_path):
    contents = unfinished.read_bytes()
    later = contents.replace(b'latents_version":"2"', b'latents_version":"3"')
    for changed, words in ((later, "version"), (contents[:-100], "ends at byte")):
        (tmp_path / "c").write_bytes(changed)
        assert_refused(run("generate", "--resume", tmp_path / "c", "--dry-run"), words)


def test_a_fresh_run_leaves_an_earlier_checkpoint_alone(unfinished, tmp_path):
    earlier = Path(shutil.copy(unfinished, tmp_path))
    result = run("generate", *as_options(LONG | {"steps": 1}), "-o", "a.y4m", cwd=tmp_path)
    assert "--resume a.y4m.checkpoint would go on" in result.stderr
    assert sorted(tmp_path.iterdir()) == [tmp_path / "a.y4m", earlier]
    assert earlier.read_bytes() == unfinished.read_bytes()


@pytest.mark.parametrize(
    ("limit", "advice"), [(1000, "sparsp generate --resume"), (60_000, "sparsp decode")]
)
def test_a_full_disk_leaves_a_checkpoint_and_no_video(limit, advice, tmp_path):
    checkpoint = tmp_path / "a.y4m.checkpoint"
    with under_way(checkpoint, *as_options(LONG), "-o", "a.y4m") as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        errors = process.stderr.read()
    assert process.returncode == 1 and "File too large" in errors and advice in errors
    assert list(tmp_path.iterdir()) == [checkpoint]
    follow_advice(errors, tmp_path)
    assert psnr(read_y4m(tmp_path / "a.y4m"), Video(tmp_path / "whole", **LONG).frames) > 45


def test_a_failed_allocation_in_the_vae_loses_no_step(tmp_path):
    settings = LONG | {"width": 384, "height": 384, "frames": 5, "steps": 4, "device": "cpu"}
    checkpoint = tmp_path / "a.y4m.checkpoint"
    with under_way(checkpoint, *as_options(settings), "-o", "a.y4m") as process:
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[0])
        # Enough for the steps, and far from the VAE's needs.
        limit = pages * resource.getpagesize() + (96 << 20)
        resource.prlimit(process.pid, resource.RLIMIT_AS, (limit, limit))
        errors = process.stderr.read()
    assert process.returncode == 1 and "out of memory" in errors and "sparsp decode" in errors
    assert list(tmp_path.iterdir()) == [checkpoint]
    follow_advice(errors, tmp_path, "--device cpu")
    assert read_y4m(tmp_path / "a.y4m").shape == (5, 384, 384, 3)


@pytest.mark.parametrize("family", ["wan-14b", "cogvideox-2b"])
def test_decode_takes_diffusers_latents(family, models, tmp_path):
    settings = {"prompt": "a fox", "width": 48, "height": 32, "frames": 9, "steps": 2, "seed": 1}
    expected = run_diffusers(models[family], settings)
    save_file({"latents": np.ascontiguousarray(expected.latents)}, tmp_path / "theirs")
    options = ("--model", models[family], "--device", "cpu", "--fps", 5, "-o", tmp_path / "a.y4m")
    run_json("decode", tmp_path / "theirs", *options)
    assert psnr(read_y4m(tmp_path / "a.y4m"), expected.frames) > 50
    assert run_json("inspect", tmp_path / "a.y4m")["fps"] == 5


def test_decode_refuses_what_would_be_no_video(unfinished, tmp_path):
    def decode(file):
        return run("decode", file, "--model", DEMO, "-o", tmp_path / "a.y4m")

    assert_refused(decode(unfinished), "of its 40 steps", "--resume")
    channels = load_file(unfinished)["latents"].shape[1]
    for shape, value, words in (
        ((1, channels + 1, 1, 4, 4), 0, "channels"),
        ((1, channels, 1, 3, 4), 0, "multiple of 16"),
        ((1, channels, 2000, 2, 2), 0, "frames is 7997"),
        ((1, channels, 1, 4, 4), np.nan, "NaN"),
    ):
        save_file({"latents": np.full(shape, value, np.float32)}, tmp_path / "bad")
        assert_refused(decode(tmp_path / "bad"), words)


@pytest.mark.parametrize(
    ("part", "tensor", "words"),
    [
        (
            "transformer",
            "patch_embedding.bias",
            "step 1 of 3: it first appears in the input of layer 0",
        ),
        ("transformer", "blocks.1.attn1.to_k.weight", "the keys of layer 1, on rank 0"),
        ("transformer", "blocks.2.ffn.net.2.bias", "the part after the attention of layer 2"),
        ("transformer", "proj_out.bias", "the output layer"),
        ("text_encoder", "encoder.final_layer_norm.weight", "the text encoder gave a NaN"),
        ("vae", "decoder.conv_out.bias", "the VAE gave a NaN or an infinity in frame 0"),
    ],
)
def test_a_nan_stops_the_run_and_is_placed(part, tensor, words, device, tmp_path):
    model = shutil.copytree(DEMO, tmp_path / "model")
    weights = read_weights(model / part)
    weights[tensor].view(-1)[0] = np.nan
    write_weights(model / part, weights)
    settings = LONG | {"model": model, "steps": 3, "device": device, "ranks": 2}
    settings |= {"width": 128, "height": 128, "strategy": "sparsp"}
    result = run("generate", *as_options(settings), "-o", tmp_path / "a.y4m")
    assert result.returncode == 1 and words in result.stderr, result.stderr
    assert ("sparsp decode" in result.stderr) == (part == "vae")
    assert not (tmp_path / "a.y4m").exists()
