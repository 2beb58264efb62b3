"""Make the shipped text encoder, which names a sentence's tone."""

import re
from pathlib import Path

import numpy as np
import torch

from streamer import bundle
from streamer.inference import shipped_folder
from streamer.training import progress
from streamer.training.manifest import read_manifest
from streamer.training.recipe import WordsRecipe
from streamer.training.text_encoder import Example, TextEncoder, tune_text_encoder
from streamer.training.texts import TONES, Sentence, read_comments, read_dialogues, sentence

_BARE = 0.2  # share of sentences that lose their punctuation, as some recognisers give them
_JOINED = 0.15  # and that get a neutral neighbour, since a turn may hold several


def train_words(recipe: WordsRecipe, data: Path, cache: Path, out: Path) -> Path:
    dialogues = read_dialogues(shipped_folder() / "dialogues", held_out=False)
    written = [each for dialogue in dialogues for each in dialogue]
    written += [
        sentence(text.capitalize() if text.isupper() else text, ["neutral"])
        for name in recipe.ordinary
        for clip in read_manifest(data / name)
        if clip.split == "train" and (text := clip.columns.get("text"))
    ]
    plain = [each.text for each in written if each.tones[0] == 1]
    comments = read_comments(data / recipe.comments)
    # Rare tones are drawn more often than they occur.
    shares = np.array([each.tones for each in comments])
    chances = shares @ (shares.sum(axis=0) + 1.0) ** -0.5
    chances = chances.astype(float) / chances.astype(float).sum()

    def draw_epoch(rng: np.random.Generator) -> list[Example]:
        picks = rng.choice(
            len(comments), min(recipe.comments_an_epoch, len(comments)), False, chances
        )
        return [_vary(each, plain, rng) for each in written] + [comments[n][:2] for n in picks]

    torch.manual_seed(recipe.seed)
    encoder = TextEncoder(recipe.tuning.encoder, recipe.tuning.revision, len(TONES))
    name = progress.digest(recipe, [(each.text, each.tones.argmax()) for each in written])
    tune_text_encoder(encoder, draw_epoch, recipe.tuning, recipe.seed, cache / f"words-{name}.pt")
    out.mkdir(parents=True, exist_ok=True)
    encoder.export(out / bundle.WORDS_FILE)
    return out / bundle.WORDS_FILE


def _vary(each: Sentence, plain: list[str], rng: np.random.Generator) -> Example:
    text = each.text
    if rng.random() < _JOINED:
        text = " ".join(rng.permutation([text, plain[rng.integers(len(plain))]]))
    return re.sub(r"[.,!?]", "", text) if rng.random() < _BARE else text, each.tones
