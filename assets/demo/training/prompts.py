"""The demo model's language: what a scene can hold, and the ways to say it."""

import random
from dataclasses import dataclass

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

COLOURS = {
    "red": (225, 45, 45),
    "green": (45, 180, 75),
    "blue": (45, 95, 235),
    "yellow": (250, 220, 50),
    "orange": (250, 140, 30),
    "purple": (140, 60, 200),
    "pink": (250, 150, 200),
    "cyan": (60, 215, 225),
    "white": (242, 242, 242),
    "black": (16, 16, 20),
}
SHAPES = ("circle", "square", "triangle", "diamond", "ring", "cross")
RADII = {"small": 27.0, "": 38.0, "big": 50.0}
# Per frame: pixels to the right, pixels down, and change of the radius as a share of it.
MOTIONS = {
    "left": (-3.0, 0.0, 0.0),
    "right": (3.0, 0.0, 0.0),
    "up": (0.0, -3.0, 0.0),
    "down": (0.0, 3.0, 0.0),
    "growing": (0.0, 0.0, 0.02),
    "shrinking": (0.0, 0.0, -0.02),
    "still": (0.0, 0.0, 0.0),
}
SYNONYMS = {"circle": ("ball", "disc"), "square": ("box",), "big": ("large",), "small": ("tiny",)}
VERBS = ("moving", "moves", "sliding", "going", "drifting")
LINKING_WORDS = ("a", "an", "the", "on", "to", "is", "standing", "background")
SPECIAL_TOKENS = ("<pad>", "</s>", "<s>", "<unk>")


@dataclass(frozen=True)
class Scene:
    shape: str
    colour: str
    background: str
    motion: str
    size: str
    prompt: str


def vocabulary() -> dict[str, list[str]]:
    def with_synonyms(words: list[str]) -> list[str]:
        return [form for word in words if word for form in (word, *SYNONYMS.get(word, ()))]

    return {
        "shapes": with_synonyms(list(SHAPES)),
        "colours": list(COLOURS),
        "sizes": with_synonyms(list(RADII)),
        "motions": list(MOTIONS),
        "other": [*VERBS, *LINKING_WORDS],
    }


def make_tokenizer() -> Tokenizer:
    """One piece a word, under the rules of Wan's own tokenizer plus lower-casing."""
    words = [f"▁{word}" for group in vocabulary().values() for word in group]
    pieces = [(token, 0.0) for token in SPECIAL_TOKENS]
    pieces += [(piece, -4.0) for piece in (*words, "▁", ",", ".")]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Replace(Regex(" {2,}"), " ")]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 1)]
    )
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    return tokenizer


def describe_motion(rng: random.Random, motion: str) -> str:
    if motion == "still":
        return rng.choice(("standing still", "still"))
    if MOTIONS[motion][2]:
        return motion
    link = "to the " if motion in ("left", "right") and rng.random() < 0.2 else ""
    return f"{'moving' if rng.random() < 0.6 else rng.choice(VERBS)} {link}{motion}"


def draw_scene(rng: random.Random) -> Scene:
    """A random scene and a prompt for it, which may leave parts unsaid or hold unknown words."""

    def usually(text: str) -> str:
        return text if rng.random() < 0.95 else ""

    def any_form(word: str) -> str:
        return word if rng.random() < 0.7 else rng.choice((word, *SYNONYMS.get(word, ())))

    shape = rng.choice(SHAPES)
    motion = rng.choices(list(MOTIONS), weights=(3, 3, 3, 3, 2, 2, 1))[0]
    size = rng.choices(list(RADII), weights=(1, 3, 1))[0]
    colour, background = rng.sample(list(COLOURS), 2)
    setting = f"on a {background} background" if rng.random() < 0.85 else f"on {background}"
    if rng.random() < 0.4:
        background, setting = "white" if colour == "black" else "black", ""

    words = [
        rng.choice(("a", "a", "a", "an", "the", "")),
        any_form(size),
        usually(colour),
        usually(any_form(shape)),
        "is" if rng.random() < 0.05 else "",
        usually(describe_motion(rng, motion)),
    ]
    words.insert(0 if rng.random() < 0.1 else len(words), setting + rng.choice(("", "", "", ",")))
    while rng.random() < 0.12 and len(words) < 10:
        words.insert(rng.randrange(len(words) + 1), "unknown")
    prompt = " ".join(" ".join(words).split()) + rng.choice(("", "", "", "."))
    # The empty prompt is what guidance steers away from.
    return Scene(shape, colour, background, motion, size, "" if rng.random() < 0.08 else prompt)
