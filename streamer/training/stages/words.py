"""Train the shipped text encoder, which classifies a sentence's tone."""

import re
from pathlib import Path

import numpy as np

from streamer import bundle
from streamer.evaluation.labelled import read_manifest
from streamer.training.cache import cache_key
from streamer.training.data.texts import TONES, Sentence, read_comments, read_dialogues
from streamer.training.optimisation import Checkpoint
from streamer.training.recipe import WordsRecipe
from streamer.training.stages.fine_tuning import Example, fine_tune

_UNPUNCTUATED = 0.2  # share of sentences that lose their punctuation, as some recognisers give them
_JOINED = 0.15  # and that get a neutral neighbour, since a turn may hold several


def train_words(recipe: WordsRecipe, data: Path, cache: Path, out: Path) -> Path:
    """Write the encoder into `out`, and return its path."""
    sentences = [each for dialogue in read_dialogues(held_out=False) for each in dialogue]
    sentences += [
        Sentence.of(clip.text.capitalize() if clip.text.isupper() else clip.text, ["neutral"])
        for name in recipe.ordinary
        for clip in read_manifest(data / name)
        if clip.split == "train" and clip.text
    ]
    neutral = [each.text for each in sentences if each.tones[0] == 1]
    comments = read_comments(data / recipe.comments)
    # Rare tones are drawn more often than they occur.
    tones = np.array([each.tones for each in comments])
    weights = (tones @ (tones.sum(axis=0) + 1.0) ** -0.5).astype(float)

    def draw_epoch(rng: np.random.Generator) -> list[Example]:
        count = min(recipe.comments_an_epoch, len(comments))
        picks = rng.choice(len(comments), count, replace=False, p=weights / weights.sum())
        examples = [_augment(each, neutral, rng) for each in sentences]
        return examples + [(comments[pick].text, comments[pick].tones) for pick in picks]

    key = cache_key(recipe, [(each.text, each.tones.tolist()) for each in sentences + comments])
    checkpoint = Checkpoint(cache / f"words-{key}.pt", recipe.seed)
    classifier = fine_tune(recipe.tuning, len(TONES), draw_epoch, checkpoint)
    out.mkdir(parents=True, exist_ok=True)
    classifier.export(out / bundle.WORDS_FILE)
    return out / bundle.WORDS_FILE


def _augment(sentence: Sentence, neutral: list[str], rng: np.random.Generator) -> Example:
    text = sentence.text
    if rng.random() < _JOINED:
        text = " ".join(rng.permutation([text, neutral[rng.integers(len(neutral))]]))
    if rng.random() < _UNPUNCTUATED:
        text = re.sub(r"[.,!?]", "", text)
    return text, sentence.tones
