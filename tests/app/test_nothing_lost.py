"""No input, clip or step is lost, and nothing private leaves with a file."""

import json
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from reference.adapters import draw_lora, linear_layers_of
from reference.pictures import draw_picture
from reference.single_files import save
from safetensors.numpy import load_file, save_file
from support.interrupted import follow_advice, interrupt, under_way
from support.program import DEMO, TINY_VIDEO, Denoised, assert_refused, command, run, run_json

TINY = ("generate", *TINY_VIDEO, "--device", "cpu")
LONG = (*TINY_VIDEO, "--device", "cpu", "--steps", 60)


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def with_file_limit(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_no_output_lands_on_an_input_however_it_is_spelt(tmp_path):
    shutil.copytree(DEMO, tmp_path / "model")
    save(draw_lora(linear_layers_of(DEMO), 0), tmp_path / "lora")
    Denoised(tmp_path, *TINY[1:]).file.rename(tmp_path / "noise")
    np.save(tmp_path / "mask.npy", np.ones((1, 1), bool))
    (tmp_path / "prompt").write_text("a ring")
    (tmp_path / "link").symlink_to("lora")
    os.link(tmp_path / "noise", tmp_path / "twin")
    weights = next((tmp_path / "model" / "vae").glob("*.safetensors"))
    inputs = ("--model", "model", "--lora", "lora", "--noise", "noise", "--sparsity", "mask.npy")
    request = (*TINY[3:], *inputs, "--prompt-file", "prompt", "-o", "a.y4m")
    before = contents_of(tmp_path)
    for output in (
        ("--save-latents", "lora"),
        ("--save-latents", weights),
        ("--report", "model/../link"),
        ("--report", "model/transformer/config.json"),
        ("--report", "prompt"),
        ("--record", "twin"),
        ("--record", "./mask.npy"),
        ("--report", "a.y4m"),
    ):
        assert_refused(run("generate", *request, *output, cwd=tmp_path), output[1])
    assert contents_of(tmp_path) == before


def test_frames_do_not_land_on_the_start_image(models, ffmpeg, tmp_path):
    draw_picture(64, 48).save(tmp_path / "cat_0000.png")
    request = ("--model", models["wan-5b"], "--image", "cat_0000.png", "-o", "cat.png")
    assert_refused(run(*TINY, *request, cwd=tmp_path), "cat_0000.png")


def test_a_different_clip_is_moved_aside_unless_overwritten(tmp_path):
    def generate(*arguments):
        report = run_json(*TINY, "-o", "a.y4m", *arguments, cwd=tmp_path)
        return (tmp_path / "a.y4m").read_bytes(), report["warnings"]

    first, _ = generate()
    (tmp_path / "a.y4m").chmod(0o600)
    assert generate() == (first, [])
    second, (warning,) = generate("--seed", 1)
    assert second != first == (tmp_path / "a.1.y4m").read_bytes() and "a.1.y4m" in warning
    assert generate("--seed", 2, "--overwrite")[0] != second
    assert names_in(tmp_path) == ["a.1.y4m", "a.y4m"]
    assert (tmp_path / "a.y4m").stat().st_mode & 0o777 == 0o600


def test_a_shorter_clip_leaves_none_of_the_longer_ones_frames(ffmpeg, tmp_path):
    run_json(*TINY, "--frames", 9, "-o", tmp_path / "f.png")
    run_json(*TINY, "-o", tmp_path / "f.png")
    assert [len(list(tmp_path.glob(p))) for p in ("f_*", "f.1_*", "*", ".*")] == [5, 9, 14, 0]


def test_two_runs_with_one_output_keep_their_own_checkpoints(tmp_path):
    checkpoint = tmp_path / "a.y4m.checkpoint"
    with subprocess.Popen(
        command("generate", *LONG, "--steps", 1000, "-o", "a.y4m"),
        cwd=tmp_path,
        stderr=subprocess.PIPE,
    ) as first:
        while b"Denoising" not in first.stderr.readline():
            assert first.poll() is None
        first.send_signal(signal.SIGSTOP)
        interrupt(tmp_path / "a.y4m.2.checkpoint", *LONG, "--seed", 1, "-o", "a.y4m")
        assert_refused(run(*TINY, "--resume", checkpoint, "-o", tmp_path / "b.y4m"), "going on")
        first.kill()
    run_json(*TINY, "-o", "a.y4m", cwd=tmp_path)
    assert names_in(tmp_path) == ["a.y4m", "a.y4m.2.checkpoint"]


def test_a_reader_that_goes_away_does_not_end_the_run(tmp_path):
    with under_way(tmp_path / "a.y4m.checkpoint", *LONG, "-o", "a.y4m") as process:
        process.stderr.close()
    assert process.returncode == 0 and names_in(tmp_path) == ["a.y4m"]


@pytest.mark.parametrize(
    ("arguments", "lost"),
    [
        (("--width", 128, "--height", 128), "checkpoint"),
        (("--steps", 12, "--ranks", 4, "--record", "run.rec"), "recording"),
        (("--width", 128, "--height", 128, "--save-latents", "latents"), "latents"),
    ],
)
def test_a_file_that_does_not_fit_does_not_cost_the_video(arguments, lost, ffmpeg, tmp_path):
    report = run_json(*TINY, *arguments, "-o", "a.mp4", cwd=tmp_path, **with_file_limit(20_000))
    assert any(f"the {lost}" in text and "not saved" in text for text in report["warnings"])
    assert names_in(tmp_path) == ["a.mp4"]
    assert run_json("inspect", tmp_path / "a.mp4")["frames"] == 5


def test_a_report_that_does_not_fit_does_not_cost_the_video(tmp_path):
    request = ("--width", 16, "--height", 16, "--frames", 1, "--report", "report", "-o", "a.y4m")
    report = run_json(*TINY, *request, cwd=tmp_path, **with_file_limit(1000))
    assert "the report is not saved" in report["warnings"][-1] and names_in(tmp_path) == ["a.y4m"]


def test_a_resumed_run_finds_its_mask_from_anywhere_and_refuses_another(tmp_path):
    np.save(tmp_path / "k.npy", np.eye(2, dtype=bool))
    checkpoint = tmp_path / "a.y4m.checkpoint"
    size = ("--width", 128, "--height", 128)
    interrupt(checkpoint, *LONG, *size, "--sparsity", "k.npy", "-o", "a.y4m")
    resuming = ("generate", "--resume", checkpoint, "--dry-run")
    assert run(*resuming, cwd="/").returncode == 0
    assert_refused(run(*resuming, "--preset", "distilled"), "its steps")
    assert_refused(run(*resuming, "--noise", "absent"), "its noise")
    np.save(tmp_path / "k.npy", np.ones((2, 2), bool))
    assert_refused(run(*resuming), "its mask differs")


@pytest.mark.parametrize("reader", [("generate", "--resume"), ("decode",), (*TINY, "--noise")])
def test_one_changed_bit_in_latents_is_found(reader, tmp_path):
    file = Denoised(tmp_path, *TINY[1:]).file
    contents = bytearray(file.read_bytes())
    contents[-1000] ^= 1
    file.write_bytes(contents)
    assert_refused(run(*reader, file, "-o", tmp_path / "a.y4m"), "checksum")


@pytest.mark.parametrize("part", ["transformer", "vae"])
def test_weights_that_are_cut_during_a_run_leave_a_message_and_a_checkpoint(part, tmp_path):
    model = shutil.copytree(DEMO, tmp_path / "model")
    weights = next((model / part).glob("*.safetensors"))
    whole = weights.read_bytes()
    with under_way(
        tmp_path / "a.y4m.checkpoint", *LONG, "--model", model, "-o", "a.y4m"
    ) as process:
        os.truncate(weights, 0)
        errors = process.stderr.read()
    assert process.returncode == 1 and f"{weights} changed" in errors, errors
    weights.write_bytes(whole)
    follow_advice(errors, tmp_path)
    assert run_json("inspect", tmp_path / "a.y4m")["frames"] > 0


def test_what_a_format_cannot_take_is_refused_before_any_work(ffmpeg, tmp_path):
    assert_refused(run(*TINY, "--fps", 240, "-o", tmp_path / "f.gif"), "up to 50")


def test_the_advised_line_keeps_every_output_and_the_hardware(ffmpeg, tmp_path):
    outputs = ("-o", "a.mp4", "--codec", "hevc", "--save-latents", "l", "--report", "r")
    errors = interrupt(tmp_path / "a.mp4.checkpoint", *LONG, *outputs, "--max-vram", 3)
    follow_advice(errors, tmp_path)
    assert names_in(tmp_path) == ["a.mp4", "l", "r"]
    assert run_json("inspect", tmp_path / "a.mp4")["codec"] == "hevc"
    (card,) = json.loads((tmp_path / "r").read_text())["memory_plan"]["cards"]
    assert (card["name"], card["limit_bytes"]) == ("cpu", 3 << 30)


def test_shared_files_hold_no_folder_and_only_what_the_video_shows(models, ffmpeg, tmp_path):
    model = shutil.copytree(models["wan-5b"], tmp_path / "private" / "wan")
    lora = save(draw_lora(linear_layers_of(model), 0), tmp_path / "private" / "lora")
    draw_picture(320, 64).save(tmp_path / "private" / "start.png")
    request = (*TINY[1:], "--height", 64, "--model", model, "--lora", lora)
    made = Denoised(tmp_path, *request, "-o", tmp_path / "a.mp4", image=lora.parent / "start.png")
    assert load_file(made.file)["image"].shape == (64, 64, 3)
    assert all(b"private" not in file.read_bytes() for file in (made.file, tmp_path / "a.mp4"))
    run_json("decode", made.file, "-o", tmp_path / "b.mp4", "--no-metadata")
    assert b"red circle" not in (tmp_path / "b.mp4").read_bytes()
    elsewhere = {"env": os.environ | {"XDG_STATE_HOME": str(tmp_path / "other")}}
    decoding = ("decode", made.file, "-o", tmp_path / "c.y4m")
    assert_refused(run(*decoding, **elsewhere), "--model")
    assert run(*decoding, "--model", model, **elsewhere).returncode == 0


def test_latents_are_not_decoded_by_the_wrong_vae(models, tmp_path):
    model = shutil.copytree(models["wan-14b"], tmp_path / "demo")
    made = Denoised(tmp_path, *TINY[1:], model=model)
    save_file({"latents": made.latents}, tmp_path / "foreign")
    output = ("-o", tmp_path / "a.y4m")
    assert_refused(run("decode", tmp_path / "foreign", *output), "--model")
    assert_refused(run("decode", made.file, "--model", models["hunyuan"], *output), "VAE")
    model.rename(tmp_path / "moved")
    assert_refused(run("decode", made.file, *output), model)
    assert run("decode", made.file, "--model", tmp_path / "moved", *output).returncode == 0
