"""Who holds weights on the cards. Experts are too large to be there together."""

import weakref
from collections.abc import Callable
from typing import Protocol

from . import _native


class Resident(Protocol):
    def unload(self) -> None: ...


_residents: "weakref.WeakSet[Resident]" = weakref.WeakSet()
caches: list[Callable[[], None]] = []


def move_in(resident: Resident | None) -> bool:
    """Unloads all others. None is `generate`'s model. Returns whether it is new there."""
    if resident in _residents:
        return False
    for other in list(_residents):
        other.unload()
    if resident is not None:
        _native.unload()
        _residents.add(resident)
    return True


def move_out(resident: Resident) -> None:
    _residents.discard(resident)


def unload() -> None:
    """Frees what SparSP holds on the cards. The next call loads it again."""
    move_in(None)
    _native.unload()
    for clear in caches:
        clear()
