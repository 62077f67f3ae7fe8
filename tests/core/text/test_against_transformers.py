import random
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from huggingface_hub import hf_hub_download
from reference import vocabularies
from support.program import DEMO, probe_text, relative_error

PROMPTS = [
    "A cat surfing at sunset, 35mm film.",
    "",
    "清晨的山谷，一只猫在跳舞。",
    "a rocket 🚀 and a family 👨‍👩‍👧 in the café",
    "ＦＵＬＬ ｗｉｄｔｈ ﬁsh ½ ㎒ e\u0301",
    "the </s> end <extra_id_3>of <pad>it",
    "Many words make distances past the last bucket. " * 30,
]
PIECES = [
    *"abc XYZ019.,;&#<>'\t\n",
    "  ",
    "é",
    "e\u0301",
    "山",
    "，",
    "🚀",
    "\u200d",
    "’",
    "“",
    "ﬁ",
]
PIECES += [
    "\u3000",
    "\xa0",
    "ｶﾞ",
    "</s>",
    "fox",
    "▁",
    "\x1b[31m",
    "\x07",
    "\ufeff",
    "\r\n",
    "\u2028",
]
PIECES += ["&amp;", "&lt", "&#65;", "&#x4e2d;", "&eacute;", "&hellip;", "&nbsp;", "&#150;"]


def random_texts(count):
    rng = random.Random(1)
    return ["".join(rng.choices(PIECES, k=rng.randrange(12))) for _ in range(count)]


@pytest.fixture(scope="module")
def flan_t5():
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "spiece.model")
    try:
        files = [hf_hub_download("google/flan-t5-small", n) for n in (*names, "model.safetensors")]
    except OSError as error:
        pytest.skip(f"cannot download google/flan-t5-small: {error}")
    return Path(files[0]).parent


def assert_tokenizes_alike(file):
    reference = tokenizers.Tokenizer.from_file(str(file))
    reference.enable_truncation(512)
    texts = [*PROMPTS, "word " * 600, *random_texts(500)]
    for text, ids in zip(texts, probe_text(file, texts)["ids"], strict=True):
        assert ids == reference.encode(text).ids, repr(text)


def test_published_tokenizer_gives_the_same_ids(flan_t5):
    assert_tokenizes_alike(flan_t5 / "tokenizer.json")


@pytest.mark.parametrize("write", [vocabularies.write_umt5, vocabularies.write_llama])
def test_each_familys_rules_give_the_same_ids(write, tmp_path):
    write(tmp_path)
    assert_tokenizes_alike(tmp_path / "tokenizer.json")


def test_clips_vocabulary_and_merges_give_the_same_ids(tmp_path):
    vocabularies.write_clip(tmp_path)
    reference = transformers.CLIPTokenizer.from_pretrained(tmp_path)
    texts = [*PROMPTS, "<|endoftext|> it's''s 12", *random_texts(500)]
    for text, ids in zip(texts, probe_text(tmp_path, texts)["ids"], strict=True):
        assert ids == reference(text, truncation=True, max_length=512).input_ids, repr(text)


def test_a_published_sentencepiece_model_gives_the_same_ids(flan_t5):
    reference = transformers.AutoTokenizer.from_pretrained(flan_t5)
    texts = [text.strip() for text in PROMPTS if "<extra_id" not in text]
    assert probe_text(flan_t5 / "spiece.model", texts)["ids"] == reference(texts).input_ids


def test_demo_tokenizer_gives_the_same_ids():
    assert_tokenizes_alike(DEMO / "tokenizer" / "tokenizer.json")


def test_published_encoder_gives_the_same_states(flan_t5, device):
    tokenizer = transformers.AutoTokenizer.from_pretrained(flan_t5)
    encoder = transformers.T5EncoderModel.from_pretrained(flan_t5, dtype=torch.float32)
    prompts = [*PROMPTS[:5], PROMPTS[-1].strip()]
    ours = probe_text(flan_t5 / "tokenizer.json", prompts, flan_t5, device)
    for prompt, ids, states in zip(prompts, ours["ids"], ours["states"], strict=True):
        assert ids == tokenizer(prompt).input_ids
        expected = encoder(torch.tensor([ids])).last_hidden_state.detach().flatten().numpy()
        assert relative_error(states, expected) < 1e-4, prompt


def test_prompts_are_cleaned_as_diffusers_cleans_them():
    texts = [*PROMPTS, "R&amp;amp;D &copy 2020 AT&T", *random_texts(2000)]
    ours = probe_text(DEMO / "tokenizer" / "tokenizer.json", texts)["cleaned"]
    for text, cleaned in zip(texts, ours, strict=True):
        assert cleaned == prompt_clean(text), repr(text)
