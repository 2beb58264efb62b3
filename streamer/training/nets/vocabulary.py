"""Vocabulary pruning: most of a multilingual encoder's size is other languages' word pieces."""

import json
import re
from collections.abc import Sequence

from tokenizers import Tokenizer

from streamer.errors import InputError

# The letters of the supported languages, ASCII, and SentencePiece's mark of a word's start.
_ALPHABET = re.compile(r"[▁ -~¡¿ßà-ãäç-ïñ-ôõöù-üœ€£]+", re.IGNORECASE)


def prune_vocabulary(
    tokenizer: Tokenizer, texts: Sequence[str], size: int
) -> tuple[Tokenizer, list[int]]:
    """Keep the pieces of `texts`, and fill up to `size` with the likeliest in the alphabet.

    Give the new tokenizer, and each of its pieces' old numbers. Rarer words are then split finer.
    """
    table = json.loads(tokenizer.to_str())
    if table["model"]["type"] != "Unigram":
        raise InputError("`vocabulary` needs an encoder with a SentencePiece unigram tokenizer")
    pieces = table["model"]["vocab"]  # each is its text and its log probability
    kept = {token["id"] for token in table["added_tokens"]}
    kept |= {number for each in tokenizer.encode_batch([*texts]) for number in each.ids}
    others = [
        n for n, (text, _) in enumerate(pieces) if n not in kept and _ALPHABET.fullmatch(text)
    ]
    others.sort(key=lambda n: (len(pieces[n][0]) > 1, -pieces[n][1]))  # letters first
    numbers = sorted([*kept, *others[: max(0, size - len(kept))]])
    # The start, end and unknown tokens come first, and so keep their numbers.
    table["model"]["vocab"] = [pieces[number] for number in numbers]
    for token in table["added_tokens"]:
        token["id"] = numbers.index(token["id"])
    return Tokenizer.from_str(json.dumps(table)), numbers
