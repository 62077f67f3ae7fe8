import numpy as np
import pytest
from PIL import Image, ImageOps
from reference.checkpoints import write_tiny_model
from reference.pictures import draw_picture
from support.program import Video, assert_refused, run, run_json


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"), 1, 1, "wan-5b", num_layers=1)


def encoded(model, file, width=64, height=64):
    """This model's only latent frame is then the image's."""
    size = {"width": width, "height": height, "frames": 1, "steps": 1, "guidance": 1}
    return Video(file.parent, model=model, prompt="", image=file, device="cpu", **size).latents


def assert_read_as(model, file, picture):
    picture.convert("RGB").save(file.parent / "plain.png", exif=b"")
    assert np.array_equal(encoded(model, file), encoded(model, file.parent / "plain.png"))


@pytest.mark.parametrize(
    ("name", "orientation"),
    [*(("a.jpg", number) for number in range(1, 9)), ("my 图 '🎬\".png", 6), ("a.webp", 8)],
)
def test_an_exif_rotation_is_applied(model, name, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    draw_picture(70, 50).save(tmp_path / name, exif=exif)
    assert_read_as(model, tmp_path / name, ImageOps.exif_transpose(Image.open(tmp_path / name)))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.png", "RGBA"),
        ("a.png", "LA"),
        ("a.png", "P"),
        ("a.webp", "RGBA"),
        ("a.jpg", "L"),
        ("a.jpg", "CMYK"),
    ],
)
def test_any_colours_come_out_as_rgb_on_white(model, name, mode, tmp_path):
    picture = draw_picture(64, 64)
    picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    picture.convert(mode).save(tmp_path / name)
    stored = Image.open(tmp_path / name).convert("RGBA")
    assert_read_as(
        model, tmp_path / name, Image.alpha_composite(Image.new("RGBA", (64, 64), "white"), stored)
    )


@pytest.mark.parametrize("side", [1, 23, 301])
def test_scaling_gives_the_bytes_of_pillow(model, side, tmp_path):
    draw_picture(side, side).save(tmp_path / "a.png")
    assert_read_as(
        model, tmp_path / "a.png", draw_picture(side, side).resize((64, 64), Image.LANCZOS)
    )


def test_another_aspect_is_cropped_and_not_stretched(model, tmp_path):
    draw_picture(104, 64).save(tmp_path / "a.png")
    assert_read_as(model, tmp_path / "a.png", draw_picture(104, 64).crop((20, 0, 84, 64)))


@pytest.mark.parametrize(
    ("options", "size"),
    [((), (672, 1344)), (("--width", 256), (256, 512)), (("--height", 256), (128, 256))],
)
def test_unset_sides_follow_the_image(model, options, size, tmp_path):
    draw_picture(50, 100).save(tmp_path / "a.png")
    arguments = ("--model", model, "--prompt", "a", "--image", tmp_path / "a.png", "--dry-run")
    request = run_json("generate", *arguments, *options)["request"]
    assert (request["width"], request["height"], request["image"]) == (*size, "a.png")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.png", "damaged PNG"),
        ("a.jpg", "damaged JPEG"),
        ("a.webp", "damaged WebP"),
        ("a.avif", "damaged AVIF"),
    ],
)
def test_half_an_image_is_refused(model, name, words, tmp_path):
    file = tmp_path / name
    draw_picture(200, 200).save(file)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert_refused(
        run("generate", "--model", model, "--prompt", "a", "--image", file, "--dry-run"),
        name,
        words,
    )


def test_a_model_for_text_alone_refuses_an_image(tmp_path):
    draw_picture(64, 64).save(tmp_path / "a.png")
    assert_refused(
        run("generate", "--prompt", "a", "--image", tmp_path / "a.png", "--dry-run"),
        "no start image",
    )
