"""The cues that name a number as a secret, before or after it."""

from streamer.words.masking.runs import Run, follows_pause
from streamer.words.masking.tokens import Context, Token

_REACH = 5  # words between a cue and its number
_LONGEST_COMPLEMENT = 7  # words, as in "code de sécurité au dos de la carte"


def names_secret(token: Token) -> bool:
    return Context.SECRET in token.cues or Context.DATE in token.cues


def cue_before(tokens: list[Token], run: Run) -> Context | None:
    """What the words just before it name it as: "the code is, uh, 737", "card 4000"."""
    words = run.vocabulary.all
    for at in reversed(range(max(0, run.first - _REACH), run.first)):
        token = tokens[at]
        if Context.SECRET in token.cues:
            return Context.SECRET
        if Context.TOPIC in token.cues or Context.PASSWORD in token.cues:
            return Context.TOPIC
        if _is_copula(token, run) and _follows_described_cue(tokens, at, run):
            return Context.SECRET
        if token.word not in words.lead_ins or token.word == "and":
            break
    return None


def is_named_afterwards(tokens: list[Token], run: Run) -> bool:
    """As in "737 is the code"."""
    following = tokens[run.last + 1 : run.last + 1 + _REACH]
    if len(following) < 3 or not _is_copula(following[0], run):
        return False
    return any(map(names_secret, following))


def _is_copula(token: Token, run: Run) -> bool:
    """Only its accent tells the Portuguese "é" (is) from "e" (and)."""
    words = run.vocabulary.all
    return token.word in words.copulas and run.as_written(token).lower() not in words.conjunctions


def _follows_described_cue(tokens: list[Token], copula: int, run: Run) -> bool:
    """As in "el código de seguridad es", where English has "the security code is"."""
    for at in reversed(range(max(1, copula - _LONGEST_COMPLEMENT), copula)):
        if follows_pause(tokens[at]):
            break
        is_complement = tokens[at].word in run.vocabulary.own.complements
        if is_complement and Context.SECRET in tokens[at - 1].cues:
            return True
    return False
