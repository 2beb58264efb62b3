"""The word lists of each language, which are read from `lexicons/<ISO 639-1 code>.toml`.

In a file, a list is one string of terms. They match in any case, with or without their accents.

    mot_de_passe   a phrase
    ends+in        "ends", where "in" follows; "#" is any numeral, and "^" the start of the turn
    -nummer        any word that ends so
    nie*           it means something else in another language, so it counts only in this one
"""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from streamer.words.languages import SUPPORTED
from streamer.words.masking.terms import Terms, spellings

_FOLDER = Path(__file__).parent / "lexicons"


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The words of one language, or of several together. text2num knows the number words."""

    # Numbers. The first two lists also hold ordinary words that are numbers in another language.
    ambiguous_numbers: Terms  # as often ordinary words: "one", "un"
    unlikely_numbers: Terms  # nearly always ordinary words: "oh", "once"
    homophones: Terms  # what a transcriber writes for a digit that it mishears
    doubles: Terms
    triples: Terms
    idioms: Terms  # phrases whose number words are no numbers: "meia hora"

    # Cues, which say what is coming.
    secret_cues: Terms
    topic_cues: Terms
    date_cues: Terms
    password_cues: Terms
    email_cues: Terms
    not_cues: Terms
    complements: Terms  # begin a description of the cue before them: "código DE seguridad"

    # Words that carry no content.
    hesitations: Terms
    conjunctions: Terms
    separators: Terms
    acknowledgements: Terms
    copulas: Terms
    openers: Terms  # other words that lead up to a number
    not_openers: Terms  # acknowledgements that do not: "no one"
    other_fillers: Terms
    pauses: Terms  # begin "let me see", "one moment" and the like

    # Dates.
    months: Terms
    not_months: Terms
    date_links: Terms
    ordinal_dates: Terms  # a day and a month as ordinals, each written "#"

    # Evidence that a number is a quantity.
    currencies: Terms  # may stand before the number
    money: Terms
    other_units: Terms
    before_units: Terms  # "3 MORE days"
    not_nouns: Terms  # though they fit `counted_noun`
    amount_words: Terms
    before_quantities: Terms  # like `amount_words`, but not about money
    hedges: Terms  # between one of those and its number
    decimal_points: Terms
    before_fractions: Terms  # "zwölf EURO fünfzig", "dix HEURES trente"
    range_words: Terms
    small_range_words: Terms  # those that make a range with no unit: "9 to 5"
    since_words: Terms
    before_dates: Terms
    before_days: Terms  # "DIA 15", where English has "15th"
    before_times: Terms
    before_minutes: Terms  # "las diez Y veinte"
    quantity_questions: Terms
    not_questions: Terms
    amount_prompts: Terms  # ask for a quantity when they end a turn or a question

    # Passwords.
    other_stop_words: Terms
    articles: Terms
    possessives: Terms  # of the first person
    first_person: Terms
    before_statements: Terms  # other words between "is" and the password
    may_begin_passwords: Terms  # though they are stop words
    setting_verbs: Terms  # "I CHANGED my password to"
    setting_links: Terms  # "I changed my password TO"
    before_copulas: Terms  # "password FOR my account is"
    misheard_copulas: Terms
    requests: Terms  # before the cue
    closing_requests: Terms  # after it: "Ihr Passwort NENNEN"
    remarks: Terms  # what is said about a password, as opposed to the password itself
    clause_openers: Terms
    letter_cases: Terms
    letter_examples: Terms  # "A FOR apple"

    # E-mail addresses.
    at_signs: Terms
    ambiguous_at_signs: Terms  # also ordinary words
    dots: Terms
    ambiguous_dots: Terms
    underscores: Terms
    dashes: Terms
    domain_endings: Terms
    mail_providers: Terms
    may_be_names: Terms  # though they are stop words
    not_names: Terms

    # Regular expressions. A lexicon of several languages has none.
    not_numerals: str = ""  # text2num reads these as numbers, but no secret is said in them
    counted_noun: str = ""  # a plural, as it is written
    thousands_separator: str = ""
    respellings: tuple[tuple[str, str], ...] = ()  # from a folded word to one that text2num knows

    @cached_property
    def links(self) -> frozenset[str]:
        """Words that may stand between the groups of one number."""
        return self.hesitations | self.conjunctions | self.separators | self.acknowledgements

    @cached_property
    def lead_ins(self) -> frozenset[str]:
        """Words after which a number is a clause of its own."""
        return (self.links | self.copulas | self.openers) - self.not_openers

    @cached_property
    def fillers(self) -> frozenset[str]:
        return self.links | self.lead_ins | self.other_fillers

    @cached_property
    def stop_words(self) -> frozenset[str]:
        """None of them begins a password, or the name in an e-mail address."""
        return self.fillers | self.other_stop_words

    @cached_property
    def units(self) -> Terms:
        return Terms(self.currencies | self.money | self.other_units)

    @cached_property
    def repeats(self) -> dict[str, int]:
        """How many digits each word adds."""
        return dict.fromkeys(self.doubles, 1) | dict.fromkeys(self.triples, 2)

    @cached_property
    def joiners(self) -> frozenset[str]:
        """The words in the names of the signs in an address."""
        names = self.dots | self.ambiguous_dots | self.underscores | self.dashes
        return frozenset(word for name in names for word in name.split())

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(term.removeprefix("-") for name in _LISTS for term in getattr(self, name))


_LISTS = [field.name for field in fields(Lexicon) if field.type is Terms]


@cache
def lexicon_of(language: str) -> Lexicon:
    file = _read(language)
    return Lexicon(
        **{name: _terms(file[name].split()) for name in _LISTS},
        not_numerals=file["not_numerals"],
        counted_noun=file["counted_noun"],
        thousands_separator=file["thousands_separator"],
        respellings=tuple(file["respellings"].items()),
    )


@cache
def combined_lexicon(likely: frozenset[str] = frozenset()) -> Lexicon:
    """The words of every language, but starred ones only from the `likely` languages."""
    lists: dict[str, Any] = {
        name: _terms(
            entry
            for language in SUPPORTED
            for entry in _read(language)[name].split()
            if language in likely or not entry.endswith("*")
        )
        for name in _LISTS
    }
    return Lexicon(**lists)


@cache
def _read(language: str) -> dict[str, Any]:
    return tomllib.loads((_FOLDER / f"{language}.toml").read_text(encoding="utf-8"))


def _terms(entries: Iterable[str]) -> Terms:
    return Terms(term for entry in entries for term in spellings(entry))
