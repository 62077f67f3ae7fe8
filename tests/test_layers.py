"""Who may include what. docs/architecture.md draws the layers."""

import re

from support.program import ROOT

# From the bottom up, each with the public headers that belong to it.
LAYERS = {
    "support": ("export", "errors", "sparsp", "abi"),
    "platform": (),
    "kernels": (),
    "text": (),
    "sparsity": ("mask",),
    "plan": ("plan",),
    "telemetry": ("telemetry", "recording"),
    "device": ("cards", "hardware", "frame", "shared_pixels"),
    "weights": (),
    "transfer": ("links",),
    "attention": (),
    "sampling": ("request", "names"),
    "runtime": ("attention",),
    "models": ("model", "hub"),
    "hub": (),
    "request": ("options", "forecast"),
    "pass": (),
    "stages": (),
    "memory": ("memory_plan",),
    "pipeline": ("pipeline", "saved_run", "clip_forecast", "transformer_pass"),
    "bench": ("bench",),
    "c_api": (),
}
HEIGHTS = {name: height for height, name in enumerate(LAYERS)}
HEIGHTS |= {f"sparsp/{header}": HEIGHTS[name] for name, own in LAYERS.items() for header in own}
POSIX = re.compile(
    r"(sys|linux|net|netinet|arpa)/.*|csignal|"
    r"(unistd|fcntl|dlfcn|dirent|poll|netdb|signal|pthread|sched|spawn|pwd|termios|ifaddrs)\.h"
)


def includes_in(*folders):
    files = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    found = [
        (path.relative_to(ROOT), header)
        for path in files
        if re.fullmatch(r"\.([ch]pp|cuh?|[ch])", path.suffix)
        for header in re.findall(r'^\s*#\s*include ["<](.+)[">]', path.read_text("utf-8"), re.M)
    ]
    assert found
    return found


def height_of(name):
    """None for what is not ours. A folder or public header without a layer is a KeyError."""
    parts = re.sub(r"^core/(src|include)/|\.\w+$", "", str(name)).split("/")
    if parts[0] == "sparsp":
        return HEIGHTS["/".join(parts)]
    is_ours = len(parts) > 1 and any((ROOT / top / parts[0]).is_dir() for top in ("", "core/src"))
    return HEIGHTS[parts[0]] if is_ours else None


def test_no_folder_includes_a_higher_one():
    includes = includes_in("core", "kernels", "platform", "support")
    assert [(str(f), h) for f, h in includes if (height_of(h) or 0) > height_of(f)] == []


def test_the_programs_and_the_encoders_see_only_the_cores_public_headers():
    private = ("core", "kernels", "..", *(path.name for path in (ROOT / "core/src").iterdir()))
    includes = includes_in("app", "ui", "encoders")
    assert [(str(f), h) for f, h in includes if "/" in h and h.split("/")[0] in private] == []


def test_only_platform_and_the_mains_call_the_system():
    includes = includes_in("app", "core", "encoders", "examples", "kernels", "support", "ui")
    assert [(str(f), h) for f, h in includes if POSIX.fullmatch(h) and f.name != "main.cpp"] == []
    assert any(POSIX.fullmatch(header) for _, header in includes_in("platform"))
