import json
import resource
import subprocess

import numpy as np
import pytest
from PIL import Image
from support.program import TINY_VIDEO, Video, assert_refused, psnr, run, run_json

pytestmark = pytest.mark.usefixtures("ffmpeg")

PROMPT = 'a "green" circle on a red background, 猫 🎬 $(x) %s {} \\ =;#\nagain'
CLIP = ("--prompt", PROMPT, "--width", 128, "--height", 96, "--frames", 13, "--steps", 4)
CLIP += ("--fps", 25, "--device", "cpu")


def ffprobe(path):
    arguments = ["-v", "error", "-count_frames", "-show_streams", "-show_format", "-of", "json"]
    result = subprocess.run(["ffprobe", *arguments, path], capture_output=True, check=True)
    assert not result.stderr
    return json.loads(result.stdout)


def decode(path):
    arguments = [
        "-sws_flags",
        "accurate_rnd+full_chroma_int",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
    ]
    pixels = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, *arguments, "-"])
    return np.frombuffer(pixels, np.uint8).reshape(-1, 96, 128, 3) / 255


@pytest.fixture(scope="module")
def exact_frames(tmp_path_factory):
    return Video(tmp_path_factory.mktemp("frames"), *CLIP).frames


@pytest.mark.parametrize(
    ("name", "options", "codec"),
    [
        ("a.mp4", (), "h264"),
        ("a.MP4", ("--codec", "hevc"), "hevc"),
        ("a.mov", (), "h264"),
        ("a.mkv", (), "h264"),
        ("a.webm", (), "vp9"),
        ("a.gif", (), "gif"),
        ("a.y4m", (), "rawvideo"),
    ],
)
def test_every_format_plays_back_the_same_frames(name, options, codec, exact_frames, tmp_path):
    path = tmp_path / name
    report = run_json("generate", *CLIP, *options, "-o", path)
    (stream,) = ffprobe(path)["streams"]
    assert (stream["codec_name"], stream["nb_read_frames"]) == (codec, "13")
    assert stream["r_frame_rate"] == "25/1"
    decoded = decode(path)
    assert psnr(decoded, exact_frames) > 30
    # The wrong colour matrix would move a saturated background by about 10 levels.
    assert np.abs((decoded - exact_frames).mean(axis=(0, 1, 2))).max() < 2 / 255

    shown = run_json("inspect", path)
    assert [shown[key] for key in ("width", "height", "frames", "fps")] == [128, 96, 13, 25]
    assert shown["request"] == (None if name == "a.y4m" else report["request"])
    assert list(tmp_path.iterdir()) == [path]


def test_mp4_is_tagged_bt709_starts_fast_and_holds_the_prompt(tmp_path):
    path = tmp_path / "a.mp4"
    run_json("generate", *CLIP, "-o", path)
    facts = ffprobe(path)
    keys = ("pix_fmt", "color_range", "color_space", "color_transfer", "color_primaries")
    assert [facts["streams"][0][key] for key in keys] == ["yuv420p", "tv", *["bt709"] * 3]
    assert float(facts["format"]["duration"]) == pytest.approx(13 / 25, abs=1e-3)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert json.loads(facts["format"]["tags"]["comment"])["prompt"] == PROMPT


@pytest.mark.parametrize(
    ("name", "last"), [("100%.png", "100%_0004.png"), ("f%02d.png", "f04.png")]
)
def test_png_frames_are_numbered_and_hold_the_request(name, last, tmp_path):
    report = run_json("generate", *TINY_VIDEO, "-o", tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 5
    assert json.loads(Image.open(tmp_path / last).text["Comment"]) == report["request"]
    assert run_json("inspect", tmp_path / last)["request"] == report["request"]


@pytest.mark.parametrize("name", ["my 视频 '1' 🎬.mp4", "pipe:1.mp4", "%d.mkv", "x" * 251 + ".mp4"])
def test_a_file_name_is_only_ever_a_file_name(name, tmp_path):
    run_json("generate", *TINY_VIDEO, "-o", name, cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert run_json("inspect", name, cwd=tmp_path)["frames"] == 5


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.gif", "a.y4m", "a.png"])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(name, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))

    (tmp_path / name).write_text("old")
    result = run("generate", *CLIP, "-o", tmp_path / name, preexec_fn=limit_files)
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("fps", [51, 240])
def test_a_rate_that_gif_cannot_hold_is_refused_before_any_step(fps, tmp_path):
    result = run("generate", *TINY_VIDEO, "--fps", fps, "-o", tmp_path / "a.gif")
    assert_refused(result, f"{fps} frames a second", "up to 50")
    assert not list(tmp_path.iterdir())


def test_inspect_refuses_what_is_no_video(tmp_path):
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile b.mp4\n")
    assert_refused(run("inspect", tmp_path / "a.mp4"), "not a video")
