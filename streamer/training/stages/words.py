"""Train the shipped text encoder, which classifies a sentence's tone and its dialogue act."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from streamer import bundle
from streamer.evaluation.labelled import read_manifest
from streamer.training.cache import cache_key
from streamer.training.data.text_noise import TextNoise
from streamer.training.data.texts import (
    ACTS,
    TONES,
    Sentence,
    is_held_out,
    read_comments,
    read_posts,
    read_routine,
    read_scripts,
)
from streamer.training.optimisation import Checkpoint
from streamer.training.recipe import WordsRecipe
from streamer.training.stages.fine_tuning import Example, fine_tune

_ACTS_WEIGHT = 0.5  # in the loss, beside the tones'
_SMOOTHING = 0.03  # the labels are one model's opinion


def train_words(recipe: WordsRecipe, data: Path, cache: Path, out: Path) -> Path:
    """Write the encoder into `out`, and return its path."""
    sentences = _training_part({script.name: script.sentences for script in read_scripts()})
    if recipe.posts:
        sentences += _training_part(read_posts(data / recipe.posts))
    sentences += [
        Sentence(clip.text.capitalize() if clip.text.isupper() else clip.text, ("neutral",))
        for name in recipe.ordinary
        for clip in read_manifest(data / name)
        if clip.split == "train" and clip.text
    ]
    routine = _training_part(read_routine(data / recipe.routine)) if recipe.routine else []
    routine = [*dict.fromkeys(routine)]
    comments = read_comments(data / recipe.comments)
    noise = TextNoise([each.text for each in sentences + comments if each.is_plain])
    # Rare tones are drawn more often than they occur.
    tones = np.array([_possible(each)[: len(TONES)] for each in comments], float)
    weights = tones @ (tones.sum(axis=0) + 1) ** -0.5 / tones.sum(axis=1)

    def draw_epoch(rng: np.random.Generator) -> list[Example]:
        count = min(recipe.comments_an_epoch, len(comments))
        picks = rng.choice(len(comments), count, replace=False, p=weights / weights.sum())
        calm = [routine[n] for n in rng.permutation(len(routine))[: recipe.routine_an_epoch]]
        examples = [(comments[pick].text, _possible(comments[pick])) for pick in picks]
        examples += [(noise.apply(each.text, rng), _possible(each)) for each in sentences + calm]
        fragments = (Sentence(noise.fragment(rng), ("neutral",)) for _ in range(recipe.fragments))
        return examples + [(each.text, _possible(each)) for each in fragments]

    everything = sentences + routine + comments
    checkpoint = Checkpoint(cache / f"words-{cache_key(recipe, everything)}.pt", recipe.seed, 500)
    classifier = fine_tune(recipe.tuning, len(TONES + ACTS), draw_epoch, checkpoint, _loss)
    if recipe.vocabulary:
        classifier.prune_vocabulary([each.text for each in everything], recipe.vocabulary)
    out.mkdir(parents=True, exist_ok=True)
    classifier.export(out / bundle.WORDS_FILE)
    return out / bundle.WORDS_FILE


def _training_part(calls: Mapping[str, list[Sentence]]) -> list[Sentence]:
    return [each for call, own in calls.items() if not is_held_out(call) for each in own]


def _possible(sentence: Sentence) -> np.ndarray:
    """True for each tone, and then each act, that the sentence may have."""
    return np.concatenate((np.isin(TONES, sentence.tones), np.isin(ACTS, sentence.acts)))


def _loss(logits: Tensor, possible: Tensor) -> Tensor:
    sizes = len(TONES), len(ACTS)
    tones, acts = map(_partial_label_loss, logits.split(sizes, 1), possible.split(sizes, 1))
    return tones + _ACTS_WEIGHT * acts


def _partial_label_loss(logits: Tensor, possible: Tensor) -> Tensor:
    """The negative log probability that the class is one of those possible."""
    log_probabilities, labelled = logits.log_softmax(1), ~possible.all(1)
    right = log_probabilities.masked_fill(~possible, -torch.inf).logsumexp(1)
    return -(labelled * torch.lerp(right, log_probabilities.mean(1), _SMOOTHING)).mean()
