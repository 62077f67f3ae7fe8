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
