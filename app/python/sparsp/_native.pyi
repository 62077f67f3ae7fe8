from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Options: TypeAlias = list[tuple[str, bytes]]
Capsule: TypeAlias = Any
Source: TypeAlias = tuple[Path | None, list[tuple[str, str, list[int], Capsule]], str, float]

version: str

def generate(
    options: Options,
    pictures: dict[str, list[NDArray[np.uint8]]],
    on_progress: Callable[[str, int, int], object],
    on_warning: Callable[[str], object],
    on_sound: Callable[[NDArray[np.float32], int], object],
    /,
) -> NDArray[np.uint8] | Path | list[Path]: ...
def unload() -> None: ...

class Pass:
    output_channels: int
    warnings: list[str]
    def __init__(self, weights: list[Source], options: Options, /) -> None: ...
    def run(
        self,
        latents: Capsule,
        timesteps: Capsule,
        text: Capsule,
        image: Capsule | None,
        prediction: Capsule,
        stream: int,
        step: tuple[int, int],
        poll: Callable[[], object],
        sound: tuple[Any, ...] | None,
        /,
    ) -> None: ...
    def unload(self) -> None: ...

class Attention:
    home: list[int]
    cards: list[int]
    tokens: list[int]
    block_size: int
    def __init__(
        self,
        tokens: int,
        heads: int,
        head_size: int,
        element_bytes: int,
        block_size: int,
        grid: tuple[int, ...],
        options: Options,
        /,
    ) -> None: ...
    def run(self, shards: list[tuple[Capsule, int]], kept: Capsule | None, /) -> None: ...
