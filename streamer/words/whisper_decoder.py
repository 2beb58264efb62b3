"""Whisper's decoder: greedy decoding of several utterances at once.

A step mostly waits for the weights to come from memory, so a batch costs less than its parts.
Each utterance gets exactly the tokens that it would get alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamer.inference import Floats, open_network
from streamer.words.whisper_memory import Memory

SLOTS = 4  # utterances in a step


@dataclass(eq=False)
class Decoding:
    """One utterance's task, and its result so far."""

    sound: Memory
    prompt: list[int]
    max_tokens: int
    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0.0  # the sum over its tokens and their end
    cache: Memory | None = None  # of the tokens that the network has taken


class Decoder:
    def __init__(self, network: Path, embeddings: Path, positions: Path, end: int) -> None:
        """`end` is the token that ends a text. Those above it are not text."""
        self._network = open_network(str(network))
        self._embeddings, self._positions = np.load(embeddings, mmap_mode="r"), np.load(positions)
        self._end = end

    def predict(self, sound: Memory, token: int) -> Floats:
        """The log probability of every token, as the next after a first `token`."""
        return _log_softmax(self.step([Decoding(sound, [token], 1)])[0])

    def complete(self, decodings: Sequence[Decoding]) -> None:
        """Fill in each one's tokens, of which there is at least one."""
        unfinished = [*decodings]
        while batch := unfinished[:SLOTS]:
            steps = zip(batch, self.step(batch), strict=True)
            unfinished[:SLOTS] = [each for each, logits in steps if self._extend(each, logits)]

    def step(self, batch: Sequence[Decoding]) -> Floats:
        """Take each one's new tokens into its cache, and give the logits for its next."""
        empty, embeddings = batch[0].sound.part(0, 0), []
        feed: dict[str, Floats] = {}
        for slot, each in enumerate([*batch, *[Decoding(empty, [], 0)] * (SLOTS - len(batch))]):
            cache, tokens = each.cache or empty, each.prompt + each.tokens
            taken, count = cache.size, len(tokens)
            embeddings.append(self._embeddings[tokens[taken:]] + self._positions[taken:count])
            causal = np.triu(np.full((count - taken, count), -1e9, np.float32), taken + 1)
            feed |= Memory(cache.arrays, causal).inputs(f"self{slot}")
            feed |= each.sound.inputs(f"cross{slot}")
        counts = np.array([*map(len, embeddings)], np.int64)
        rows = counts.cumsum()[: len(batch)] - 1
        inputs = {"embeddings": np.concatenate(embeddings), "counts": counts, "rows": rows}
        logits, *caches = self._network.run(None, feed | inputs)
        size = len(empty.arrays)
        for slot, each in enumerate(batch):
            each.cache = Memory.of(caches[slot * size : (slot + 1) * size])
        return logits

    def _extend(self, decoding: Decoding, logits: Floats) -> bool:
        """Add the likeliest token, and say whether more are to come."""
        log_probs = _log_softmax(logits[: self._end + bool(decoding.tokens)])
        best = int(log_probs.argmax())
        decoding.log_prob += float(log_probs[best])
        if best != self._end:
            decoding.tokens.append(best)
        return best != self._end and len(decoding.tokens) < decoding.max_tokens


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())
