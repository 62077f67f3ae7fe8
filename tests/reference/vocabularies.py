"""Small tokenizers with the published ones' rules. Each writer returns the vocabulary's size."""

import io
import json
import random

import sentencepiece
import tokenizers
import transformers
from diffusers.pipelines.hunyuan_video.pipeline_hunyuan_video import DEFAULT_PROMPT_TEMPLATE

PHRASES = (
    ("A red fox", "An old sailor", "Two paper boats", "The baker's cat"),
    ("drifting past", "circling around", "leaping over"),
    ("a frozen lake,  ", "a quiet café;", "12 wooden bridges &amp;"),
    ("it’s 2048 AD,", "“35mm” film grain.", "slow zoom 🎬"),
    ("清晨的山谷，夜晚的街道", "安静的海边（雾）"),
)
LLAMA_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTES = tokenizers.pre_tokenizers.ByteLevel.alphabet()


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")


def draw_prompt(rng):
    return " ".join(rng.choice(phrases) for phrases in PHRASES)


def training_lines():
    """They lack the emoji."""
    rng = random.Random(0)
    lines = [draw_prompt(rng).replace("🎬", "") for _ in range(60)]
    return [*lines, " ".join(map(chr, range(33, 127)))]


def write_sentencepiece(folder, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training_lines()),
        model_writer=model,
        **{"pad_id": 0, "eos_id": 1, "hard_vocab_limit": False, "character_coverage": 1.0},
        **{"num_threads": 1, "minloglevel": 2} | options,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "spiece.model").write_bytes(model.getvalue())
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(trained.id_to_piece(i), trained.get_score(i)) for i in range(len(trained))]


def write_umt5(folder):
    """The SentencePiece model falls back on bytes, and tokenizer.json does not."""
    options = {"vocab_size": 456, "byte_fallback": True, "normalization_rule_name": "identity"}
    pieces = write_sentencepiece(folder, bos_id=2, unk_id=3, **options)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=3))
    tokenizer.normalizer = tokenizers.normalizers.Replace(tokenizers.Regex(" {2,}"), " ")
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 1)]
    )
    tokenizer.add_special_tokens([piece for piece, _ in pieces[:4]])
    write_json(folder / "tokenizer_config.json", {"pad_token": "<pad>"})
    tokenizer.save(str(folder / "tokenizer.json"))
    return len(pieces)


def write_t5(folder):
    pieces = write_sentencepiece(folder, bos_id=-1, unk_id=2, vocab_size=200)
    write_json(folder / "tokenizer_config.json", {"extra_ids": 0, "tokenizer_class": "T5Tokenizer"})
    return len(pieces)


def train_pairs(tokenizer, lines, size, **options):
    options |= {"vocab_size": size, "initial_alphabet": BYTES, "show_progress": False}
    tokenizer.train_from_iterator(lines, tokenizers.trainers.BpeTrainer(**options))
    return json.loads(tokenizer.to_str())


def write_llama(folder):
    """The template's words have no merges, so only `ignore_merges` keeps them whole."""
    steps = tokenizers.pre_tokenizers
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = steps.Sequence(
        [
            steps.Split(tokenizers.Regex(LLAMA_WORDS), "isolated"),
            steps.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    rules = train_pairs(tokenizer, training_lines(), 380)
    vocabulary = rules["model"]["vocab"]
    for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(DEFAULT_PROMPT_TEMPLATE["template"]):
        vocabulary.setdefault(word, len(vocabulary))
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(rules))
    names = ("begin_of_text", "start_header_id", "end_header_id", "eot_id")
    tokenizer.add_special_tokens([*(f"<|{name}|>" for name in names), "<pad>"])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", len(vocabulary))]
    )
    write_json(folder / "tokenizer_config.json", {"pad_token": "<pad>"})
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer.get_vocab_size()


def write_clip(folder):
    tokenizer = transformers.CLIPTokenizer().backend_tokenizer
    model = train_pairs(tokenizer, training_lines(), 480, end_of_word_suffix="</w>")["model"]
    pieces = [*model["vocab"], *(f"{b}</w>" for b in BYTES), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    write_json(folder / "vocab.json", vocabulary)
    lines = ["#version: 0.2", *map(" ".join, model["merges"])]
    (folder / "merges.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "CLIPTokenizer"})
    return len(vocabulary)
