"""The pixels that read_image gives, against Pillow and its colour management."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from reference.pictures import (
    ADOBE_RGB,
    DISPLAY_P3,
    SRGB,
    avif_grid,
    box,
    cmyk_profile,
    draw_picture,
    grey_profile,
    png_file,
    rgb_profile,
)
from support.program import BIN, assert_refused

FORMATS = ["png", "jpg", "webp", "avif"]
PICTURE = draw_picture(70, 50)
PIXELS = np.asarray(PICTURE)
SHARP = {"quality": 100, "subsampling": "4:4:4"}


@pytest.fixture
def saved(tmp_path):
    """Writes bytes as they are, or a picture in the format of an extension."""

    def save(content, extension="png", **options):
        file = tmp_path / f"a.{extension}"
        if isinstance(content, bytes):
            file.write_bytes(content)
        else:
            content.save(file, **(SHARP | options))
        return file

    return save


def probe(file, **options):
    return subprocess.run([BIN / "sparsp-image-probe", file], capture_output=True, **options)


def assert_reads_as(file, expected, levels=0):
    result = probe(file)
    assert result.returncode == 0, result.stderr
    actual = np.asarray(Image.open(io.BytesIO(result.stdout)), int)
    assert actual.shape == np.shape(expected)
    # Versions of libavif round their YUV differently.
    assert np.abs(actual - np.asarray(expected)).max() <= levels + 3 * (file.suffix == ".avif")


def in_srgb(picture, profile):
    srgb = ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB")


def on_white(picture):
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("space", [(DISPLAY_P3,), (ADOBE_RGB, 2.2)])
def test_a_profile_is_converted_to_srgb(saved, extension, space):
    file = saved(PICTURE, extension, icc_profile=rgb_profile(*space))
    expected = in_srgb(Image.open(file), rgb_profile(*space))
    assert np.abs(np.asarray(expected, int) - PIXELS).max() > 25
    assert_reads_as(file, expected, 1)


@pytest.mark.parametrize("extension", FORMATS)
def test_srgb_keeps_its_values_whatever_the_profile(saved, extension):
    built_in = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    untagged = probe(saved(PICTURE, extension)).stdout
    for profile in (built_in, rgb_profile(SRGB)):
        file = saved(PICTURE, extension, icc_profile=profile)
        assert_reads_as(file, Image.open(file))
        assert probe(file).stdout == untagged


@pytest.mark.parametrize(
    ("extension", "mode", "profile"),
    [
        ("jpg", "CMYK", cmyk_profile()),
        ("jpg", "L", grey_profile(1.8)),
        ("png", "L", grey_profile(1.8)),
    ],
    ids=["cmyk", "grey-jpeg", "grey-png"],
)
def test_inks_and_greys_follow_their_profiles(saved, extension, mode, profile):
    file = saved(PICTURE.convert(mode), extension, icc_profile=profile)
    assert_reads_as(file, in_srgb(Image.open(file), profile), 2)


@pytest.mark.parametrize("profile", [cmyk_profile(), grey_profile(1.8)], ids=["cmyk", "grey"])
def test_a_profile_left_over_from_another_mode_is_ignored(saved, profile):
    assert_reads_as(saved(PICTURE, icc_profile=profile), PICTURE)


@pytest.mark.parametrize("extension", FORMATS)
def test_a_damaged_profile_is_refused(saved, extension):
    file = saved(PICTURE, extension, icc_profile=rgb_profile(DISPLAY_P3)[:300])
    assert_refused(probe(file, text=True), file, "colour profile")


@pytest.mark.parametrize("extension", ["png", "avif"])
def test_white_goes_behind_the_converted_colours(saved, extension):
    picture = PICTURE.copy()
    picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    file = saved(picture, extension, icc_profile=rgb_profile(DISPLAY_P3))
    expected = in_srgb(Image.open(file).convert("RGB"), rgb_profile(DISPLAY_P3))
    expected.putalpha(Image.open(file).getchannel("A"))
    assert_reads_as(file, on_white(expected), 1)


def test_a_png_may_describe_its_colours_by_numbers(saved):
    p3 = in_srgb(PICTURE, rgb_profile(DISPLAY_P3))
    outranked = b"a\0\0" + zlib.compress(rgb_profile(ADOBE_RGB, 2.2))
    assert_reads_as(saved(png_file(PIXELS, cICP=bytes([12, 13, 0, 1]), iCCP=outranked)), p3, 1)
    assert_reads_as(saved(png_file(PIXELS, cICP=bytes([1, 1, 0, 1]))), PICTURE)
    for green, expected, levels in [
        ((30000, 60000), PICTURE, 0),
        ((21000, 71000), in_srgb(PICTURE, rgb_profile(ADOBE_RGB, 2.2)), 1),
    ]:
        points = struct.pack(">8I", 31270, 32900, 64000, 33000, *green, 15000, 6000)
        file = saved(png_file(PIXELS, gAMA=struct.pack(">I", 45455), cHRM=points))
        assert_reads_as(file, expected, levels)


def test_a_cameras_mark_for_adobe_rgb_counts_as_a_profile(saved):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    file = saved(PICTURE, "jpg", exif=exif)
    assert_reads_as(file, in_srgb(Image.open(file), rgb_profile(ADOBE_RGB, 563 / 256)), 1)


def test_sixteen_linear_bits_keep_their_shadows(saved):
    levels = np.arange(256).reshape(16, 16, 1).repeat(3, 2)
    x = levels / 255
    linear = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    profile = b"a\0\0" + zlib.compress(rgb_profile(SRGB, 1))
    file = saved(png_file(np.round(linear * 65535).astype(np.uint16), iCCP=profile))
    assert_reads_as(file, levels, 1)


@pytest.mark.parametrize("is_interlaced", [False, True])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_a_png_of_sixteen_bits_is_rounded_to_eight(saved, mode, is_interlaced):
    wide = np.random.default_rng(0).integers(0, 65536, (21, 19, len(mode)), np.uint16)
    narrow = Image.fromarray(np.round(wide / 257).astype(np.uint8).squeeze())
    assert_reads_as(saved(png_file(wide, is_interlaced)), on_white(narrow))


def with_nclx(file, primaries, transfer):
    head, tail = file.read_bytes().split(b"nclx", 1)
    file.write_bytes(head + b"nclx" + struct.pack(">2H", primaries, transfer) + tail[4:])
    return file


def test_an_avif_may_describe_its_colours_by_numbers(saved):
    file = with_nclx(saved(PICTURE, "avif"), 12, 13)
    assert_reads_as(file, in_srgb(Image.open(file), rgb_profile(DISPLAY_P3)), 1)


@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_refused_by_name(saved, transfer, name):
    cicp = bytes([9, transfer, 0, 1])
    for file in (
        saved(png_file(PIXELS, cICP=cicp)),
        with_nclx(saved(PICTURE, "avif"), 9, transfer),
        saved(PICTURE, "jpg", icc_profile=rgb_profile(SRGB, cicp=b"cicp" + bytes(4) + cicp)),
    ):
        assert_refused(probe(file, text=True), file, "HDR", name, "sRGB")


@pytest.mark.usefixtures("ffmpeg")
@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv444p12le", "gray10le"])
def test_an_avif_may_have_more_than_eight_bits(saved, pixels):
    source = saved(PICTURE.resize((8, 8)).resize((64, 64), Image.BICUBIC))
    file = source.with_suffix(".avif")
    encoding = ["-c:v", "libaom-av1", "-cpu-used", "8", "-pix_fmt", pixels]
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *encoding, file], check=True)
    assert_reads_as(file, Image.open(file).convert("RGB"), 2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_avif_is_turned_and_mirrored_by_its_boxes(saved, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(PICTURE, "avif", exif=exif)
    assert_reads_as(file, ImageOps.exif_transpose(Image.open(file)))


def test_an_avif_grid_is_joined_then_cropped_then_turned(saved):
    whole = draw_picture(128, 128)
    tiles = [whole.crop((x, y, x + 64, y + 64)) for y in (0, 64) for x in (0, 64)]
    joined = Image.open(saved(avif_grid(tiles, 2, (120, 100)), "avif")).copy()
    aperture = box("clap", "8i", 80, 1, 50, 1, -9, 1, 6, 1)
    file = saved(avif_grid(tiles, 2, (120, 100), [aperture, box("irot", "B", 1)]), "avif")
    assert_reads_as(file, joined.crop((11, 31, 91, 81)).transpose(Image.ROTATE_90))


def xmp(description):
    return (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" {description}'
        '</rdf:Description></rdf:RDF></x:xmpmeta>  <?xpacket end="w"?>'
    ).encode()


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize(
    "form", ['tiff:Orientation="6">', "><tiff:Orientation>6</tiff:Orientation>"]
)
def test_xmp_alone_can_turn_a_picture(saved, extension, form):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp(form).decode(), zip=True)
    file = saved(PICTURE, extension, xmp=xmp(form), pnginfo=text)
    assert_reads_as(file, Image.open(file).transpose(Image.ROTATE_270))


def test_exif_comes_before_xmp(saved):
    exif = Image.Exif()
    exif[0x0112] = 1
    file = saved(PICTURE, "jpg", exif=exif, xmp=xmp('tiff:Orientation="6">'))
    assert_reads_as(file, Image.open(file))


def test_exif_is_found_where_imagemagick_puts_it(saved):
    exif = Image.Exif()
    exif[0x0112] = 8
    block = exif.tobytes()
    text = f"Raw profile type exif\0\nexif\n{len(block):8}\n{block.hex(chr(10), -18)}\n"
    assert_reads_as(saved(png_file(PIXELS, tEXt=text.encode())), PICTURE.transpose(Image.ROTATE_90))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("tiff", "TIFF"),
        ("gif", "GIF"),
        ("bmp", "BMP"),
        ("jp2", "JPEG 2000"),
        (box("ftyp", inner=b"heic\0\0\0\0mif1heic"), "HEIC"),
        (box("ftyp", inner=b"isom\0\0\0\0isommp41"), "a video"),
        (box("JXL ", inner=b"\r\n\x87\n"), "JPEG XL"),
        (b"\xff\x0a\x08", "JPEG XL"),
        (b"", "not a PNG"),
    ],
)
def test_another_format_is_refused_by_name_with_the_way_out(content, words, tmp_path):
    file = tmp_path / "photo.jpg"
    if isinstance(content, str):
        PICTURE.save(file.with_suffix("." + content))
        content = file.with_suffix("." + content).read_bytes()
    file.write_bytes(content)
    assert_refused(probe(file, text=True), file, words, "PNG, JPEG, WebP or AVIF")
