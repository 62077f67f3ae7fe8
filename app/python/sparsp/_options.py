"""Keyword arguments as the library's options."""

import numbers
import os
from collections.abc import Mapping


def _text(name: str, value: object) -> bytes:
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, numbers.Real):
        return str(value).encode()
    raise TypeError(f"{name} must be a text, a path or a number, not {type(value).__name__}")


def as_options(keywords: Mapping[str, object]) -> list[tuple[str, bytes]]:
    """A list repeats its option, and None leaves it out."""
    options = []
    for name, value in keywords.items():
        values = value if isinstance(value, list | tuple | range) else [value]
        if not values and name != "lora":
            raise ValueError(f"{name} is an empty list")
        texts = [_text(name, one) for one in values if one is not None]
        if name == "sigmas" and texts:
            texts = [b",".join(texts)]
        options += [(name.rstrip("_").replace("_", "-"), text) for text in texts]
    return options
