"""Pictures, and the profiles and file layouts that Pillow cannot write."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def draw_picture(width, height, seed=0):
    """Smooth waves with one hard-edged patch."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x * a + y * b + 30 * c) for a, b, c in rng.uniform(0.03, 0.2, (3, 3))]
    pixels = 127.5 + 110 * np.stack(waves, axis=-1)
    pixels[height // 4 : height // 2, width // 5 : width // 2] = (240, 30, 90)
    return Image.fromarray(pixels.astype(np.uint8))


# The XYZ of red, green and blue under D50, as the makers' own profiles give them.
SRGB = [(0.43607, 0.22249, 0.01392), (0.38515, 0.71687, 0.09708), (0.14307, 0.06061, 0.71410)]
DISPLAY_P3 = [(0.51512, 0.2412, -0.00105), (0.29198, 0.69225, 0.04189), (0.1571, 0.06657, 0.78407)]
ADOBE_RGB = [(0.60974, 0.31111, 0.01947), (0.20528, 0.62567, 0.06087), (0.14919, 0.06322, 0.74457)]
D50 = (0.9642, 1, 0.8249)


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def curve(gamma):
    """Without a gamma, that of sRGB as a table."""
    if gamma:
        return b"para" + bytes(8) + fixed(gamma)
    x = np.linspace(0, 1, 1024)
    y = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    return b"curv" + struct.pack(">4xI", 1024) + np.round(y * 65535).astype(">u2").tobytes()


def icc_profile(kinds, tags):
    tags = {"wtpt": b"XYZ " + bytes(4) + fixed(*D50)} | tags
    table, data = struct.pack(">I", len(tags)), b""
    for name, value in tags.items():
        table += name.encode() + struct.pack(">II", 132 + 12 * len(tags) + len(data), len(value))
        data += value + bytes(-len(value) % 4)
    header = struct.pack(">I4xI12s12x4s28x", 128 + len(table + data), 0x04000000, kinds, b"acsp")
    return (header + fixed(*D50)).ljust(128, b"\0") + table + data


def rgb_profile(colorants, gamma=None, **tags):
    for name, xyz in zip("rgb", colorants, strict=True):
        tags |= {name + "XYZ": b"XYZ " + bytes(4) + fixed(*xyz), name + "TRC": curve(gamma)}
    return icc_profile(b"mntrRGB XYZ ", tags)


def grey_profile(gamma):
    return icc_profile(b"mntrGRAYXYZ ", {"kTRC": curve(gamma)})


def cmyk_profile():
    """Dull inks. Like those of real presses, it is too large for one segment of a JPEG file."""
    c, m, y, k = np.meshgrid(*[np.linspace(0, 1, 13)] * 4, indexing="ij")
    lightness = 255 * (1 - 0.35 * c) * (1 - 0.45 * m) * (1 - 0.1 * y) * (1 - 0.85 * k)
    lab = np.stack([lightness, 128 + (50 * m - 30 * c) * (1 - k), 128 + (60 * y - 35 * c)], -1)
    ramp = bytes(range(256))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 13, 0]) + fixed(*np.eye(3).flat)
    table += 4 * ramp + lab.astype(np.uint8).tobytes() + 3 * ramp
    return icc_profile(b"prtrCMYKLab ", {"A2B0": table})


def png_file(samples, is_interlaced=False, **chunks):
    """Of [row, column, channel], in 8 or 16 bits."""
    height, width, channels = samples.shape
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [*adam7, (1, 0, 2, 1)] if is_interlaced else [(0, 0, 1, 1)]
    samples = samples.astype(samples.dtype.newbyteorder(">"))
    rows = [row for y, x, down, across in passes for row in samples[y::down, x::across]]
    kind = (8 * samples.itemsize, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, is_interlaced)
    chunks = {"IHDR": struct.pack(">II5B", width, height, *kind)} | chunks
    chunks |= {"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), "IEND": b""}
    bodies = [name.encode() + data for name, data in chunks.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
        for body in bodies
    )


def box(name, layout="", *values, inner=b""):
    body = struct.pack(">" + layout, *values) + inner
    return struct.pack(">I4s", 8 + len(body), name.encode()) + body


def avif_grid(tiles, columns, size, transforms=()):
    """One picture of `size` from tiles, with boxes such as clap and irot on it."""
    items = [struct.pack(">4B2H", 0, 0, len(tiles) // columns - 1, columns - 1, *size)]
    for tile in tiles:
        tile.save(stream := io.BytesIO(), "AVIF", quality=100, subsampling="4:4:4")
        file = stream.getvalue()
        items.append(file[file.index(b"mdat") + 4 :])
    numbers = range(1, len(items) + 1)
    properties = [box("ispe", "4x2I", *tiles[0].size), file[file.index(b"av1C") - 4 :][:12]]
    properties += [box("colr", "4s3HB", b"nclx", 1, 13, 6, 128), box("ispe", "4x2I", *size)]
    properties += transforms
    of_grid = [3, 4, *range(0x85, 0x85 + len(transforms))]
    links = struct.pack(">HB", 1, len(of_grid)) + bytes(of_grid)
    links += b"".join(struct.pack(">H3B", n, 2, 1, 0x82) for n in numbers[1:])
    starts = np.cumsum([0, *map(len, items)])
    places = b"".join(
        struct.pack(">4H2I", n, 1, 0, 1, starts[n - 1], len(items[n - 1])) for n in numbers
    )
    names = b"".join(
        box("infe", "B3x2H4sx", 2, n, 0, b"av01" if n > 1 else b"grid") for n in numbers
    )
    ipco = box("ipco", inner=b"".join(properties))
    boxes = [
        box("hdlr", "8x4s13x", b"pict"),
        box("pitm", "4xH", 1),
        box("iloc", "B3x2BH", 1, 0x44, 0, len(items), inner=places),
        box("iinf", "4xH", len(items), inner=names),
        box("iref", "4x", inner=box("dimg", f"{len(items) + 1}H", 1, len(tiles), *numbers[1:])),
        box("iprp", inner=ipco + box("ipma", "4xI", len(items), inner=links)),
        box("idat", inner=b"".join(items)),
    ]
    return box("ftyp", inner=b"avif\0\0\0\0avifmif1") + box("meta", "4x", inner=b"".join(boxes))
