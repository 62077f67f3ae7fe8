"""From a prompt to frames or a file."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._options import as_options
from ._residents import move_in

Progress = Callable[[str, int, int], object]
Sound = Callable[[NDArray[np.float32], int], object]
Prompts = str | Sequence[str] | None


def _pixels(name: str, picture: Any) -> NDArray[np.uint8]:
    # Pillow's.
    array = np.asarray(picture.convert("RGB") if hasattr(picture, "convert") else picture)
    if array.dtype != np.uint8:
        raise TypeError(f"{name} must be a file, a Pillow image or of uint8, not {array.dtype}")
    if array.ndim != 3 or array.shape[2] != 3:
        raise ValueError(f"{name} must have the shape [height, width, 3], not {list(array.shape)}")
    return np.ascontiguousarray(array)


def _names_files(value: object) -> bool:
    values = value if isinstance(value, list | tuple) else [value]
    return all(one is None or isinstance(one, str | bytes | os.PathLike) for one in values)


@overload
def generate(
    prompt: Prompts = None,
    *,
    output: None = None,
    progress: Progress | None = None,
    sound: Sound | None = None,
    **options: Any,
) -> NDArray[np.uint8]: ...
@overload
def generate(
    prompt: Prompts = None,
    *,
    output: str | os.PathLike[str],
    progress: Progress | None = None,
    **options: Any,
) -> Path | list[Path]: ...
def generate(
    prompt: Prompts = None,
    *,
    output: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    sound: Sound | None = None,
    **options: Any,
) -> NDArray[np.uint8] | Path | list[Path]:
    """Makes a video with the options of `sparsp generate`, and keeps the model loaded.

    Returns the frames as [frame, row, column, RGB], or with `output` the file, or a batch's files.
    `image`, `last_image` and the frames of `video` may also be Pillow images or arrays.
    `progress` gets the stage, and how much of it is done of how much. Without `output`, `sound`
    gets a model's samples as [side, sample], and their rate.
    """
    pictures = {}
    for name in ("image", "last_image", "video"):
        if not _names_files(options.get(name)):
            value = options.pop(name)
            pictures[name] = [_pixels(name, one) for one in (value if name == "video" else [value])]
    named = as_options({"prompt": prompt, "output": output} | options)
    move_in(None)
    return _native.generate(
        named,
        pictures,
        progress or (lambda *_: None),
        lambda warning: warnings.warn(warning, stacklevel=3),
        sound or (lambda *_: None),
    )
