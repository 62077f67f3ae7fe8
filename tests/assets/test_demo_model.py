import os

import numpy as np
from support.program import DEMO, Video

COLOURS = {
    "red": (225, 45, 45),
    "green": (45, 180, 75),
    "blue": (45, 95, 235),
    "yellow": (250, 220, 50),
    "orange": (250, 140, 30),
    "purple": (140, 60, 200),
    "pink": (250, 150, 200),
    "cyan": (60, 215, 225),
    "white": (242, 242, 242),
    "black": (16, 16, 20),
}
SHAPES = ("circle", "square", "triangle", "diamond", "ring", "cross", "ball")
DIRECTIONS = ("left", "right", "up", "down")


def nearest_colour(pixels):
    colour = 255 * np.median(pixels.reshape(-1, 3), axis=0)
    return min(COLOURS, key=lambda name: np.linalg.norm(colour - COLOURS[name]))


def read_scene(frames):
    """The shape's colour, its direction and the background's colour, from the pixels alone."""
    is_shape = np.linalg.norm(frames - np.median(frames, axis=(0, 1, 2)), axis=-1) > 0.2
    down, right = np.argwhere(is_shape[-1]).mean(axis=0) - np.argwhere(is_shape[0]).mean(axis=0)
    distances = dict(zip(DIRECTIONS, (-right, right, -down, down), strict=True))
    direction = max(distances, key=distances.get) if np.hypot(down, right) > 30 else "nowhere"
    return nearest_colour(frames[is_shape]), direction, nearest_colour(frames)


def test_the_folder_is_small():
    assert sum(path.stat().st_size for path in DEMO.rglob("*") if path.is_file()) <= 12_000_000


def test_colours_and_direction_follow_the_prompt_with_the_default_settings(tmp_path):
    names, misses = list(COLOURS), []
    # The six show each colour, as a shape or as a background, and each direction.
    for i in range(20) if "SPARSP_SLOW_TESTS" in os.environ else (0, 2, 11, 15, 16, 17):
        colour, direction = names[i % 10], DIRECTIONS[i % 4]
        prompt = f"a {colour} {SHAPES[i % 7]} moving {direction}"
        background = "white" if colour == "black" else "black"
        if i >= 10:
            background = names[(i + 7) % 10]
            prompt += f" on a {background} background"
        scene = read_scene(Video(tmp_path, prompt=prompt, seed=i).frames)
        if scene != (colour, direction, background):
            misses.append((prompt, scene))
    assert len(misses) <= (2 if "SPARSP_SLOW_TESTS" in os.environ else 0), misses
