import re
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from support.program import ROOT, TINY_VIDEO, assert_refused, psnr, read_y4m, run, run_json

SHAPE = (6, 38, 50, 3)


def draw_clip(seed=0, shape=SHAPE):
    """Smooth, so that subsampled chroma loses little."""
    frames, height, width, _ = shape
    coarse = torch.rand(frames, 3, 3, 4, generator=torch.Generator().manual_seed(seed))
    fine = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return (fine.permute(0, 2, 3, 1) * 255).byte().numpy()


def save_frames(path, frames):
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(path.with_stem(f"{path.stem}_{index:04}"))
    return path


def encode(frames, path, *options):
    pattern = frames.with_stem(frames.stem + "_%04d")
    subprocess.run(["ffmpeg", "-v", "error", "-i", pattern, *options, path], check=True)
    return path


def reference_ssim(a, b):
    gauss = torch.exp(-((torch.arange(11).double() - 5) ** 2) / 4.5)
    window = torch.outer(gauss, gauss)[None, None] / gauss.sum() ** 2
    a, b = (torch.tensor(x / 255).permute(2, 0, 1)[:, None] for x in (a, b))
    ma, mb, aa, bb, ab = (torch.conv2d(x, window) for x in (a, b, a * a, b * b, a * b))
    brightness = (2 * ma * mb + 0.01**2) / (ma**2 + mb**2 + 0.01**2)
    structure = (2 * (ab - ma * mb) + 0.03**2) / (aa - ma**2 + bb - mb**2 + 0.03**2)
    return (brightness * structure).mean().item()


@pytest.fixture
def clip(tmp_path):
    return save_frames(tmp_path / "clip.png", draw_clip())


@pytest.mark.parametrize("seed", range(3))
def test_scores_match_fp64(tmp_path, seed):
    random = np.random.default_rng(seed)
    a = draw_clip(seed)
    noise = random.permutation([1, 2, 4, 8, 16, 60])
    b = (a + random.normal(size=SHAPE) * noise[:, None, None, None]).clip(0, 255).astype(np.uint8)
    files = save_frames(tmp_path / "a.png", a), save_frames(tmp_path / "b.png", b)
    result = run_json("compare", *files)
    ssims = [reference_ssim(*pair) for pair in zip(a, b, strict=True)]
    psnrs = [psnr(*pair) for pair in zip(a / 255, b / 255, strict=True)]
    worst = int(noise.argmax())
    assert result["psnr"] == pytest.approx(psnr(a / 255, b / 255), abs=1e-5)
    assert result["ssim"] == pytest.approx(np.mean(ssims), abs=1e-4)
    assert result["frame_psnr"] == pytest.approx(psnrs, abs=1e-5)
    assert result["frame_ssim"] == pytest.approx(ssims, abs=1e-4)
    assert result["worst_frame"] == pytest.approx(
        {"index": worst, "psnr": psnrs[worst], "ssim": ssims[worst]}, abs=1e-4
    )
    assert not result["identical"]
    assert result["differences"] is None
    assert f"PSNR {result['psnr']:.2f} dB" in run("compare", *files).stdout


def test_psnr_matches_ffmpeg(tmp_path, clip):
    other = save_frames(tmp_path / "other.png", draw_clip(1))
    inputs = ("-i", tmp_path / "clip_%04d.png", "-i", tmp_path / "other_%04d.png")
    log = subprocess.run(
        ["ffmpeg", *inputs, "-lavfi", "psnr", "-f", "null", "-"], capture_output=True, text=True
    ).stderr
    expected = float(re.search(r"average:([\d.]+)", log)[1])
    assert run_json("compare", clip, other)["psnr"] == pytest.approx(expected, abs=1e-4)


def test_equal_clips_have_finite_scores(clip):
    result = run_json("compare", clip, clip)
    assert (result["identical"], result["psnr"]) == (True, 100)
    assert result["ssim"] == pytest.approx(1, abs=1e-6)


BT709 = ("-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709")
LOSSLESS_444 = ("-qp", "0", "-pix_fmt", "yuv444p")


@pytest.mark.usefixtures("ffmpeg")
@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("a.mkv", ("-c:v", "ffv1", "-pix_fmt", "bgr0"), 100),
        ("a.mp4", LOSSLESS_444, 50),
        ("a.mp4", (*LOSSLESS_444, *BT709), 50),
        ("a.mp4", ("-qp", "0", "-pix_fmt", "yuvj444p"), 50),
        ("a.mov", ("-qp", "0", "-pix_fmt", "yuv420p10le"), 44),
        ("a.mp4", ("-qp", "8", "-bf", "3", "-pix_fmt", "yuv420p"), 40),
        ("a.webm", ("-lossless", "1", "-pix_fmt", "yuv420p"), 44),
        ("a.gif", ("-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"), 28),
        ("a.y4m", ("-pix_fmt", "yuv444p"), 50),
        ("a.y4m", ("-pix_fmt", "yuvj444p"), 50),
        ("a.y4m", ("-pix_fmt", "yuv422p"), 44),
        ("a.Y4M", ("-pix_fmt", "yuv420p"), 44),
    ],
)
def test_other_programs_videos_come_in_their_own_colours(tmp_path, clip, name, options, least):
    assert run_json("compare", clip, encode(clip, tmp_path / name, *options))["psnr"] >= least


def test_y4m_with_odd_sides(tmp_path, clip):
    """FFmpeg stretches the chroma of odd sides, so an even clip loses a row and a column here."""
    header, data = (
        encode(clip, tmp_path / "a.y4m", "-pix_fmt", "yuv420p").read_bytes().split(b"\n", 1)
    )
    odd = header.replace(b"W50 H38", b"W49 H37") + b"\n"
    for frame in np.frombuffer(data, np.uint8).reshape(6, -1):
        luma, chroma = np.split(frame[6:], [38 * 50])
        odd += b"FRAME\n" + luma.reshape(38, 50)[:37, :49].tobytes() + chroma.tobytes()
    (tmp_path / "odd.y4m").write_bytes(odd)
    frames = save_frames(tmp_path / "odd.png", draw_clip()[:, :37, :49])
    assert run_json("compare", frames, tmp_path / "odd.y4m")["psnr"] > 44


@pytest.mark.usefixtures("ffmpeg")
def test_a_trimmed_clip_has_the_frames_that_it_shows(tmp_path, clip):
    whole = encode(clip, tmp_path / "whole.mp4", *LOSSLESS_444)
    trimmed = tmp_path / "trimmed.mp4"
    trim = ("-ss", "0.08", "-i", whole, "-c", "copy", trimmed)
    subprocess.run(["ffmpeg", "-v", "error", *trim], check=True)
    rest = save_frames(tmp_path / "rest.png", draw_clip()[2:])
    assert run_json("compare", trimmed, rest)["psnr"] > 50


@pytest.mark.usefixtures("ffmpeg")
def test_differences_of_requests(tmp_path):
    text = 'red "circle" 猫 \x1b[31m {} %s'
    a, b, c = tmp_path / "a.mp4", tmp_path / "b 100%.png", tmp_path / "c.webm"
    run_json("generate", *TINY_VIDEO, "-o", a)
    run_json("generate", *TINY_VIDEO[2:], "--prompt", text, "--seed", 2**63, "-o", b)
    run_json("generate", *TINY_VIDEO, "-o", c)
    first = run_json("inspect", a)["request"]
    assert run_json("compare", a, b)["differences"] == {
        "prompt": [first["prompt"], text],
        "seed": [first["seed"], 2**63],
    }
    shown = run("compare", a, b).stdout
    assert "猫" in shown and str(2**63) in shown and "\x1b" not in shown
    assert run_json("compare", a, c)["differences"] == {}


@pytest.mark.usefixtures("ffmpeg")
def test_a_video_of_version_1():
    video = ROOT / "tests" / "formats" / "version-1.mp4"
    result = run_json("compare", video, video)
    assert result["identical"] and result["differences"] == {}


def test_side_by_side_loses_nothing(tmp_path, clip):
    other = save_frames(tmp_path / "other.png", draw_clip(1))
    both = tmp_path / "both.y4m"
    both.write_text("earlier")
    assert "moved" in run_json("compare", clip, other, "-o", both)["warnings"][0]
    assert (tmp_path / "both.1.y4m").read_text() == "earlier"
    assert psnr(read_y4m(both), np.concatenate([draw_clip(), draw_clip(1)], axis=2) / 255) > 50
    assert run_json("compare", other, clip, "-o", both, "--overwrite")["warnings"] == []

    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert_refused(run("compare", both, both, "-o", both, "--overwrite"), both)
    assert_refused(run("compare", clip, other, "-o", tmp_path / "other_%04d.png"), "other_0000")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_unfit_videos_are_refused(tmp_path, clip):
    short = save_frames(tmp_path / "short.png", draw_clip()[:4])
    assert_refused(run("compare", clip, short), "6 frames", "4 frames")
    narrow = save_frames(tmp_path / "narrow.png", draw_clip()[:, :, :10])
    assert_refused(run("compare", clip, narrow), "50x38", "10x38")
    assert_refused(run("compare", narrow, narrow), "11x11")
    Image.new("RGB", (20, 20)).save(tmp_path / "short_0002.png")
    assert_refused(run("compare", short, short), "short_0002.png", "20x20")
    deep = encode(clip, tmp_path / "deep.y4m", "-strict", "-1", "-pix_fmt", "yuv420p10le")
    assert_refused(run("compare", clip, deep), deep, "420p10")
    for name in ("none.png", "none.mp4", "none.y4m"):
        assert_refused(run("compare", clip, tmp_path / name), name)
    assert_refused(run("compare", clip, ROOT / "LICENSE"), "LICENSE")


@pytest.mark.usefixtures("ffmpeg")
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.y4m", ("-pix_fmt", "yuv444p")), ("a.mp4", (*LOSSLESS_444, "-movflags", "+faststart"))],
)
def test_a_cut_file_is_refused(tmp_path, clip, name, options):
    video = encode(clip, tmp_path / name, *options)
    video.write_bytes(video.read_bytes()[:-300])
    assert_refused(run("compare", video, video, "-o", tmp_path / "both.mp4"), video, "cut short")
    assert not (tmp_path / "both.mp4").exists()
