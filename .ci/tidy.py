"""Run clang-tidy on every C and C++ source, many at a time.

Most of its time goes into parsing the system headers, so joining sources into one unit
is several times faster than checking them one by one.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
# Core's upper folders make one unit, and its lower ones another.
LOWER_CORE = ("attention", "device", "plan", "sparsity", "telemetry", "transfer")


def group_of(source: Path) -> Path:
    text = source.read_text(encoding="utf-8")
    parts = source.relative_to(ROOT).parts
    # Highway's sources include themselves, and a unit can have only one main().
    if "foreach_target.h" in text or ("\nint main(" in text and parts[0] != "app"):
        return source
    # A no_*.cpp redefines what its neighbour defines.
    if source.name.startswith("no_"):
        return ROOT / parts[0] / "stand-ins"
    if parts[0] == "core":
        return ROOT / "core" / ("lower" if parts[2] in LOWER_CORE else "upper")
    if parts[0] == "tests" and parts[1] not in ("ui", "encoders"):
        return ROOT / "tests"
    return ROOT / "ui" if parts[0] == "ui" else source.parent


def sources_of(compiled: Path) -> list[Path]:
    """CMake compiles most files in joined units too."""
    if compiled.parent.name != "Unity":
        return [compiled] if compiled.suffix == ".cpp" else []
    return [Path(name) for name in re.findall(r'#include "(.+)"', compiled.read_text("utf-8"))]


def flags_for(source: Path, commands: dict[Path, str]) -> list[str]:
    """Those of the nearest source that this build compiles."""
    if source.parent.name == "examples":
        language = "-xc" if source.suffix == ".c" else "-std=c++20"
        return [language, *(f"-I{ROOT}/{part}/include" for part in ("build", "core", "encoders"))]
    nearest = max(commands, key=lambda path: len(os.path.commonpath([path, source])))
    words = shlex.split(commands[nearest])
    return words[1 : words.index("-o")]


def check(group: Path, sources: list[Path], commands: dict[Path, str]) -> bool:
    # The static analyzer follows includes only from a file of this name.
    unit = BUILD / "tidy" / group.relative_to(ROOT) / "UnifiedSource.cpp"
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in sources))
    arguments = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--"]
    result = subprocess.run(
        ["clang-tidy-22", *arguments, *flags_for(sources[0], commands)],
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    entries = json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
    commands = {path: e["command"] for e in entries for path in sources_of(Path(e["file"]))}
    groups: dict[Path, list[Path]] = defaultdict(list)
    for name in sys.argv[1:]:
        groups[group_of(ROOT / name)].append(ROOT / name)
    largest_first = sorted(groups, key=lambda group: -len(groups[group]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda group: check(group, groups[group], commands), largest_first))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
