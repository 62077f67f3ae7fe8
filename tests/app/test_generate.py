import json
import signal
import subprocess

import pytest
from support.program import DEMO, TINY_VIDEO, assert_refused, command, run, run_json


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--colour", "red"), "--colour"),
        (("--width", "wide"), "--width"),
        (("--width", 0), "width is 0"),
        (("--height", 10**6), "height is 1000000"),
        (("--width", 8192, "--height", 8192, "--frames", 81), "tokens"),
        (("--frames", -3), "frames is -3"),
        (("--steps", 0), "steps is 0"),
        (("--guidance", "nan"), "guidance is nan"),
        (("--seed", -2), "--seed"),
        (("--ranks", 17), "17 ranks"),
        (("--device", "tpu"), "tpu"),
        (("--device", "cuda:99"), "cuda:99"),
        (("--strategy", "fast"), "auto|sparsp|ulysses|ring"),
        (("--sparsity", "new\nline"), "new\\nline"),
        (("--prompt", b"caf\xe9"), "not valid UTF-8"),
        (("--model", "nowhere"), "nowhere"),
        (("--noise", DEMO / "vae" / "diffusion_pytorch_model.safetensors"), '"latents"'),
        (("-o", "video.avi"), "video.avi"),
        (("-o", "/dev/null/video.y4m"), "/dev/null"),
        (("-o", "/proc/video.y4m"), "/proc/video.y4m"),
        (("--codec", "hevc"), "hevc"),
        (("--report", "/dev/null/report.json"), "/dev/null"),
        (("--report", "./video.y4m"), "two purposes"),
        (("--save-latents", "."), "folder"),
        (("--max-vram", "lots"), "--max-vram"),
        (("--max-vram", "0"), "--max-vram"),
        (("--max-vram", "1MiB"), "1.0 MiB is allowed"),
        (("--checkpoint-every", -1), "checkpoint-every is -1"),
        (("--resume", "video.y4m"), "two purposes"),
        (("--resume", DEMO / "model_index.json"), "not a safetensors"),
        (("--resume", DEMO / "vae" / "diffusion_pytorch_model.safetensors"), "not a checkpoint"),
    ],
)
def test_a_bad_request_gets_one_line_and_leaves_nothing(arguments, words, tmp_path):
    usual = (*TINY_VIDEO, "-o", "video.y4m")
    options = dict(zip(usual[::2], usual[1::2], strict=True)) | {arguments[0]: arguments[1]}
    assert_refused(run("generate", *sum(options.items(), ()), *arguments[2:], cwd=tmp_path), words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "name a command"),
        (("paint",), "paint"),
        (("generate", "-o", "a.y4m"), "--prompt"),
        (("generate", "--prompt", "a"), "-o"),
        (("generate", "--resume", "lost.checkpoint", "-o", "a.y4m"), "lost.checkpoint"),
        (("decode", "-o", "a.y4m"), "latents"),
    ],
)
def test_an_incomplete_command_says_what_is_missing(arguments, words):
    assert_refused(run(*arguments), words)


def test_sizes_are_rounded_with_a_message(tmp_path):
    path = tmp_path / "a.y4m"
    result = run("generate", *TINY_VIDEO, "--width", 75, "--height", 5, "--frames", 6, "-o", path)
    for message in ("rounded 75 to 80", "rounded 5 to 16", "rounded 6 to 5"):
        assert message in result.stderr
    shown = run_json("inspect", path)
    assert (shown["width"], shown["height"], shown["frames"]) == (80, 16, 5)


def test_the_demo_says_that_it_is_a_toy_and_which_words_it_lacks():
    result = run("generate", "--prompt", "A RED dragon, moving left.", "--dry-run")
    assert result.returncode == 0
    for message in ("a toy", 'the word "dragon"', "triangle"):
        assert message in result.stderr
    assert "warning" not in run("generate", "--prompt", "A RED ring.", "--dry-run").stderr


def test_a_prompt_file_may_have_a_bom_and_crlf(tmp_path):
    (tmp_path / "prompt.txt").write_bytes("\ufeffa 红 circle\r\nmoving\r\n".encode())
    shown = run_json("generate", "--prompt-file", tmp_path / "prompt.txt", "--dry-run")
    assert shown["request"]["prompt"] == "a 红 circle\nmoving"


def test_a_huge_prompt_file_is_refused_unread(tmp_path):
    with (tmp_path / "prompt.txt").open("wb") as file:
        file.truncate(1 << 40)
    assert_refused(run("generate", "--prompt-file", file.name, "--dry-run"), "1.0 TiB", "limit")


def test_the_report_file_equals_the_printed_one(tmp_path):
    outputs = ("-o", tmp_path / "a.y4m", "--report", tmp_path / "report.json")
    report = run_json("generate", *TINY_VIDEO, "--ranks", 3, "--strategy", "ulysses", *outputs)
    assert json.loads((tmp_path / "report.json").read_text()) == report
    assert report["bytes_moved"] == sum(map(sum, report["traffic"])) > 0
    assert len(report["peak_memory_bytes"]) == 3


def test_ctrl_c_ends_a_run_on_several_ranks_and_leaves_no_video(device, tmp_path):
    arguments = ("--prompt", "a ring", "--steps", 1000, "--device", device, "--ranks", 3)
    line = command("generate", *arguments, "-o", tmp_path / "a.y4m")
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        next(message for message in process.stderr if message.startswith("Denoising"))
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
        assert process.wait() == 130
    assert {path.name for path in tmp_path.iterdir()} <= {"a.y4m.checkpoint"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--prompt", "a ring", "-o", "a.y4m"), "a.y4m"),
        (("--seed", 1, "--seed", 2, "-o", "a.y4m"), "a.y4m"),
        (("-o", "a.y4m", "-o", "b.y4m"), "more than once"),
    ],
)
def test_a_repeated_option_does_not_drop_a_video(arguments, words):
    assert_refused(run("generate", *TINY_VIDEO, *arguments, "--dry-run"), words)


def test_an_empty_name_is_not_the_demo_model():
    assert_refused(run("generate", *TINY_VIDEO, "--model", "", "--dry-run"), "--model")


def test_the_seed_goes_into_names(tmp_path):
    run_json("generate", *TINY_VIDEO, "--seed", 7, "-o", tmp_path / "b{seed}.y4m")
    assert [path.name for path in tmp_path.iterdir()] == ["b7.y4m"]


def test_a_lone_carriage_return_parts_two_words(tmp_path):
    (tmp_path / "prompt").write_bytes(b"a red\rring\r")
    report = run_json("generate", "--prompt-file", tmp_path / "prompt", "--dry-run")
    assert (report["request"]["prompt"], report["warnings"]) == ("a red\nring", [])


@pytest.mark.parametrize(
    ("prompt", "words"), [(" ", "the prompt is empty"), ("ring " * 600, "are left out")]
)
def test_warnings_reach_the_report(prompt, words, tmp_path):
    request = ("--prompt", prompt, *TINY_VIDEO[2:], "--width", 60, "-o", tmp_path / "a.y4m")
    rounded, other = run_json("generate", *request)["warnings"]
    assert "rounded 60 to 64" in rounded and words in other
