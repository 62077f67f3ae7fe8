import json

import pytest
from support.program import DEMO, assert_refused, run


def replace(content):
    return {"type": "Replace", "pattern": {"String": "a"}, "content": content}


@pytest.mark.parametrize(
    ("steps", "cause"),
    [([replace("aa")] * 60, "grow past"), ([replace("a" * 65)], "inserts 65 bytes")],
)
def test_rules_cannot_blow_up_a_prompt(steps, cause, tmp_path):
    rules = json.loads((DEMO / "tokenizer" / "tokenizer.json").read_text(encoding="utf-8"))
    file = tmp_path / "tokenizer.json"
    file.write_text(json.dumps(rules | {"normalizer": {"type": "Sequence", "normalizers": steps}}))
    assert_refused(run("generate", "--prompt", "a", "--tokenizer", file, "--dry-run"), cause)
