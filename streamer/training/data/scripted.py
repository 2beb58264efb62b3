"""Training dialogues with words: written scripts, typed or with synthetic voices laid over them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.dialogue.summary import speaking_time
from streamer.training.data.batches import CUES, NEUTRAL, Batch, Dialogue, TurnInputs, collate
from streamer.training.data.script_targets import tone_targets
from streamer.training.data.synthesis import DialogueSynthesiser, SpeakerTurns
from streamer.training.data.text_noise import TextNoise
from streamer.training.data.texts import AGENT, Script, Sentence, is_held_out
from streamer.training.recipe import ScriptRecipe

_PLAIN = Sentence("", ("neutral",), ("other",), mood="calm")
_COMPLAINT = Sentence("", ("frustrated",), ("other",), mood="bothered")
_VERSIONS = 4  # of each sentence: as written, and with noise
_ASIDE_WORDS = 12  # at least
_SMALLEST_POOL = 12 * _VERSIONS
# Shares of dialogues.
_AS_WRITTEN = 0.3  # held-out scripts with their own sentences, whose errors go together
_ABRUPT = 0.45  # begin in the middle
_DEMANDS = 0.6  # of those, at an escalation, if they have one
_JOINED = 0.15  # go on with a second script, as a long call changes its subject
_RAMBLING = 0.4  # have asides and fragments in place of some plain sentences
_SCORED_AGENT, _UNHEARD_AGENT = 0.35, 0.3  # the rest give their acts
_SHORT_OF_WORDS = 0.15  # lose many transcripts, as under load
_LATE_WORDS = 0.08  # have none at first, as in hindsight's warm-up
_LOST_TRANSCRIPTS = 0.04  # of turns, in any spoken dialogue


class _Line(NamedTuple):
    sentence: Sentence
    logits: np.ndarray | None  # (versions, size), if the text encoder never met it


class ScriptSampler:
    """The text encoder is too often right about the sentences that it learnt.

    So a script's sentences are replaced by held-out ones with the same labels.
    """

    def __init__(
        self,
        scripts: Sequence[Script],
        encode: Callable[[str], np.ndarray],
        tone_shares: np.ndarray,
        voices: DialogueSynthesiser,
        recipe: ScriptRecipe,
    ) -> None:
        """`encode` gives a text's features. `tone_shares` is (tones, labels)."""
        self._tone_shares, self._voices, self._recipe = tone_shares, voices, recipe
        rng = np.random.default_rng(0)
        unmet = [each for s in scripts if is_held_out(s.name) for each in s.sentences]
        noise = TextNoise([each.text for each in unmet if each.is_plain])
        # Talk that is not about a customer's case, which the encoder is least sure of.
        loose = [s for s in scripts if is_held_out(s.name) and not s.has_moods]
        asides = [each.text for s in loose for each in s.sentences if each.is_plain]
        asides = [text for text in asides if len(text.split()) >= _ASIDE_WORDS]
        asides += [noise.fragment(rng) for _ in range(len(asides))]
        self._asides = np.array([encode(noise.apply(text, rng)) for text in 2 * asides])

        def line(sentence: Sentence, held_out: bool) -> _Line:
            if not held_out:
                return _Line(sentence, None)
            noisy = [noise.apply(sentence.text, rng) for _ in range(_VERSIONS - 1)]
            logits = {text: encode(text) for text in {sentence.text, *noisy}}
            return _Line(sentence, np.array([logits[text] for text in (sentence.text, *noisy)]))

        self._scripts = [
            [line(each, is_held_out(script.name)) for each in script.sentences]
            for script in scripts
            if script.has_moods
        ]
        self._held_out = [lines for lines in self._scripts if lines[0].logits is not None]
        pools: dict[tuple[object, ...], list[np.ndarray]] = defaultdict(list)
        for sentence, logits in (each for lines in self._held_out for each in lines):
            assert logits is not None
            for key in _pool_keys(sentence):
                pools[key].append(logits)
        self._pools = {key: np.concatenate(rows) for key, rows in pools.items()}

    def draw(self, rng: np.random.Generator, dialogues: int, turns: int) -> Batch[TurnInputs]:
        """The targets are shares of the labels, and all zeros where a turn is not scored."""
        return collate([self._dialogue(rng, turns) for _ in range(dialogues)])

    def add_plain_words(self, rng: np.random.Generator, inputs: TurnInputs) -> TurnInputs:
        """Give voices words that tell nothing either way."""
        pool = self._pool(_PLAIN)
        logits = pool[rng.integers(len(pool), size=inputs.voice_mask.shape[:-1])]
        return inputs._replace(text_features=torch.from_numpy(logits), text_mask=inputs.voice_mask)

    def _dialogue(self, rng: np.random.Generator, turns: int) -> Dialogue[TurnInputs]:
        as_written = rng.random() < _AS_WRITTEN
        lines = _draw_lines(rng, self._held_out if as_written else self._scripts, turns)
        sentences = [line.sentence for line in lines]
        pools = [own if as_written and own is not None else self._pool(s) for s, own in lines]
        if rng.random() < _RAMBLING:
            rambles = rng.random(len(lines)) < rng.random()
            for row in np.flatnonzero(rambles):
                if "neutral" in sentences[row].tones and sentences[row].acts == ("other",):
                    misread = rng.random() < self._recipe.misread
                    pools[row] = self._pool(_COMPLAINT) if misread else self._asides
        logits = np.array([pool[rng.integers(len(pool))] for pool in pools])
        targets = tone_targets(sentences, self._recipe.lingering) @ self._tone_shares
        is_agent = np.array([each.speaker == AGENT for each in sentences])

        typed, agents = rng.random() < self._recipe.typed, rng.random()
        scored = ~is_agent | (agents < _SCORED_AGENT)
        has_words = ~is_agent | (agents < 1 - _UNHEARD_AGENT)
        features, cues = np.zeros((len(lines), self._voices.size)), np.zeros((len(lines), CUES))
        pause = np.full(len(lines), LONG_PAUSE_S)
        if typed:
            pause[1:][is_agent[1:] == is_agent[:-1]] = 0
        else:
            has_words &= ~_lost_transcripts(rng, len(lines))
            for own in (rows for rows in (scored & is_agent, ~is_agent) if rows.any()):
                spoken = [sentences[row] for row in np.flatnonzero(own)]
                voice = self._voice(rng, spoken, targets[own])
                features[own], cues[own], pause[own], targets[own] = voice
        voiced = scored & (not typed)

        columns = (features, cues, pause, voiced, logits, scored & has_words, ~scored & has_words)
        inputs = TurnInputs(*(torch.tensor(c).float().reshape(len(lines), -1) for c in columns))
        weighted = torch.tensor(targets * scored[:, None]).float()
        return Dialogue(inputs, torch.from_numpy(is_agent).long(), weighted)

    def _pool(self, sentence: Sentence) -> np.ndarray:
        pools = [self._pools[key] for key in _pool_keys(sentence) if key in self._pools]
        return next((pool for pool in pools if len(pool) >= _SMALLEST_POOL), pools[0])

    def _voice(
        self, rng: np.random.Generator, sentences: list[Sentence], targets: np.ndarray
    ) -> SpeakerTurns:
        """One party's voice, and their targets with it."""
        recipe, count, angry = self._recipe, len(sentences), self._voices.most_negative
        labels, strengths = np.full(count, NEUTRAL), np.zeros(count)
        meant = targets.argmax(1)
        if rng.random() < recipe.expressive:
            labels, strengths = meant.copy(), rng.uniform(*recipe.strength) * targets.max(1)
            targets = targets ** (1 + strengths[:, None])  # surer, when the voice agrees
            targets /= targets.sum(1, keepdims=True)
        if rng.random() < recipe.animated:
            # People raise their voices to explain or to tell a story.
            lively = _episode(rng, count, 0) & (labels == NEUTRAL) & (meant != angry)
            labels[lively], strengths[lively] = angry, rng.uniform(0.2, recipe.animation)
        if rng.random() < recipe.excitable:
            # A bright greeting or excited thanks can sound just like anger.
            friendly = np.array([_is_friendly(each) for each in sentences]) & (meant != angry)
            labels[friendly] = angry
            strengths[friendly] = rng.uniform(0.2, recipe.excitement, friendly.sum())
        if rng.random() < recipe.shouting and count > 2:
            shouts = _episode(rng, count, 2)
            labels[shouts], strengths[shouts] = angry, rng.uniform(*recipe.shout_strength)
            targets[shouts] = np.eye(targets.shape[1])[angry]
        seconds = np.array([speaking_time(each.text) for each in sentences])
        voice = self._voices.voice_over(rng, labels, strengths, seconds, recipe.manner)
        return voice._replace(targets=targets)


def _draw_lines(rng: np.random.Generator, scripts: list[list[_Line]], turns: int) -> list[_Line]:
    """At most so many. Scripts warm up slowly, but a real caller may open with anything."""
    lines = scripts[rng.integers(len(scripts))]
    telling = [n for n, (each, _) in enumerate(lines) if each.mood and not each.is_plain]
    demands = [n for n, (each, _) in enumerate(lines) if each.acts == ("escalation",)]
    if telling and rng.random() < _ABRUPT:
        # Demands are rare, and must count even with nothing before them.
        lines = lines[rng.choice(demands if demands and rng.random() < _DEMANDS else telling) :]
    while len(lines) < turns and rng.random() < max(_JOINED, 1 - 2 * len(lines) / turns):
        # Only a customer who has calmed down can go on as if nothing had happened.
        if [mood for line in lines if (mood := line.sentence.mood)][-1] == "upset":
            break
        lines = lines + scripts[rng.integers(len(scripts))]
    return lines[:turns]


def _pool_keys(sentence: Sentence) -> list[tuple[object, ...]]:
    """From the most specific to the least."""
    tones, acts, mood = sentence.tones, sentence.acts, sentence.mood
    return [(tones, acts, mood), (tones, acts), (tones,)]


def _is_friendly(sentence: Sentence) -> bool:
    return sentence.tones == ("pleased",) or sentence.acts[0] in ("courtesy", "assent", "remedy")


def _episode(rng: np.random.Generator, turns: int, earliest: int) -> np.ndarray:
    """True for a few turns in a row."""
    since = np.arange(turns) - rng.integers(earliest, turns)
    return (since >= 0) & (since < rng.integers(2, 9))


def _lost_transcripts(rng: np.random.Generator, turns: int) -> np.ndarray:
    rate = rng.uniform(0.2, 0.8) if rng.random() < _SHORT_OF_WORDS else _LOST_TRANSCRIPTS
    first = rng.integers(turns // 2 + 1) if rng.random() < _LATE_WORDS else 0
    return (rng.random(turns) < rate) | (np.arange(turns) < first)
