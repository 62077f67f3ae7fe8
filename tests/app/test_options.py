"""What comes from the table of options."""

import re

from support.interrupted import interrupt
from support.program import ROOT, TINY_VIDEO, assert_refused, run

# Another value for each option that changes the result, but for the files.
OTHERS = {"prompt": "a ring", "negative-prompt": "blue", "width": 32, "height": 32, "frames": 9}
OTHERS |= {"steps": 2, "guidance": 7, "sampler": "euler-even", "shift": 2, "seed": 1}
OTHERS |= {"sparsity": "dense", "step-cache": 0.1, "precision": "int8"}
OTHERS |= {"convention": "comfyui", "scheduler": "beta"}


def test_the_manuals_page_is_the_programs():
    page = run("options-page").stdout
    assert "--max-vram" in page
    assert (ROOT / "docs/options.md").read_text("utf-8") == page, "sparsp options-page renews it"


def test_resuming_compares_what_the_table_marks(tmp_path):
    marked = re.findall(
        r"^\| `--(\S+) (?!FILE|FOLDER).*Changes the result", run("options-page").stdout, re.M
    )
    # These need another model or a source, or change the steps too.
    assert set(marked) == {*OTHERS, "guidance-2", "switch-step", "strength", "sigmas"}
    checkpoint = tmp_path / "a.y4m.checkpoint"
    interrupt(checkpoint, *TINY_VIDEO, "--steps", 100, "--device", "cpu", "-o", "a.y4m")
    for name, value in OTHERS.items():
        result = run("generate", "--resume", checkpoint, f"--{name}", value, "--dry-run")
        assert_refused(result, f"its {name} is")
