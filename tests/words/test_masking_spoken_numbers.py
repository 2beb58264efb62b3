"""Random secrets, spelt out as each language says them, under any stated language."""

import random
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.words.languages import SUPPORTED
from streamer.words.masking import MASK, Masker, mask_numbers

SMALL = {
    "es": """cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce
        quince dieciséis diecisiete dieciocho diecinueve veinte veintiuno veintidós veintitrés
        veinticuatro veinticinco veintiséis veintisiete veintiocho veintinueve""",
    "de": """null eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn
        fünfzehn sechzehn siebzehn achtzehn neunzehn""",
    "pt": """zero um dois três quatro cinco seis sete oito nove dez onze doze treze catorze quinze
        dezesseis dezessete dezoito dezenove""",
    "fr": """zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze
        quinze seize dix-sept dix-huit dix-neuf""",
}
TENS = {
    "es": "veinte treinta cuarenta cincuenta sesenta setenta ochenta noventa",
    "de": "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig",
    "pt": "vinte trinta quarenta cinquenta sessenta setenta oitenta noventa",
    "fr": "vingt trente quarante cinquante soixante soixante quatre-vingt quatre-vingt",
}
HUNDREDS = {
    "es": """ciento doscientos trescientos cuatrocientos quinientos seiscientos setecientos
        ochocientos novecientos""",
    "de": """hundert zweihundert dreihundert vierhundert fünfhundert sechshundert siebenhundert
        achthundert neunhundert""",
    "pt": """cento duzentos trezentos quatrocentos quinhentos seiscentos setecentos oitocentos
        novecentos""",
    "fr": """cent deux-cent trois-cent quatre-cent cinq-cent six-cent sept-cent huit-cent
        neuf-cent""",
}
COLLOQUIAL = {"de": ("zwei", "zwo"), "pt": ("seis", "meia")}
CUES = {
    "es": ["Mi tarjeta es", "¿Me dice su DNI?", "El código de seguridad, por favor", "Mi NIE"],
    "de": ["Meine Kontonummer ist", "Und die Prüfziffer?", "Wie lautet Ihre IBAN?", "Die TAN"],
    "pt": ["O número do cartão é", "Qual é o seu CPF?", "O código de segurança", "O meu RG"],
    "fr": ["Mon numéro de carte est", "Votre cryptogramme ?", "Il me faut l'IBAN", "Le code"],
}
TALK = {
    "es": ["Vale.", "Sí, siga.", "Perdone, se oye bastante mal."],
    "de": ["Ja.", "Genau, weiter.", "Die Leitung ist leider sehr schlecht."],
    "pt": ["Certo.", "Sim, pode falar.", "Desculpe, a ligação está ruim."],
    "fr": ["Oui.", "D'accord, allez-y.", "Pardon, je vous entends mal."],
}
OPENERS = {
    "es": ["es ", "luego ", "eh, ", "y después "],
    "de": ["dann ", "äh, ", "also ", "und danach "],
    "pt": ["é ", "depois ", "então, ", "aí "],
    "fr": ["c'est ", "puis ", "euh, ", "ensuite "],
}


def spell(number, language):
    """A number below 1,000."""
    small = SMALL[language].split()
    if number < len(small):
        return small[number]
    if number >= 100:
        hundreds, rest = HUNDREDS[language].split()[number // 100 - 1], number % 100
        if not rest:
            return {"ciento": "cien", "cento": "cem"}.get(hundreds, hundreds)
        return hundreds + {"de": "", "pt": " e "}.get(language, " ") + spell(rest, language)
    tens = TENS[language].split()[number // 10 - 2]
    units = number % (20 if language == "fr" and number >= 60 else 10)
    if not units:
        return tens
    if language == "de":
        return f"{small[units].replace('eins', 'ein')}und{tens}"
    french = " et " if units in (1, 11) and number < 80 else "-"
    return tens + {"es": " y ", "pt": " e ", "fr": french}[language] + small[units]


def without_accents(text):
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def say(digits, language, rng):
    if digits[0] != "0" and rng.random() < 0.6:
        return spell(int(digits), language)
    words = rng.choice([" ", ", "]).join(spell(int(digit), language) for digit in digits)
    return words.replace(*COLLOQUIAL.get(language, ("", ""))) if rng.random() < 0.5 else words


@pytest.mark.parametrize("language", SMALL)
def test_every_number_below_a_thousand_is_read(language):
    for number in range(1000):
        words = spell(number, language)
        for spelling in {words, without_accents(words), words.upper()}:
            assert mask_numbers(f"PIN {spelling}") == f"PIN {MASK}"


@settings(max_examples=600)
@given(
    st.text("0123456789", min_size=3, max_size=19),
    st.sampled_from(sorted(SMALL)),
    st.booleans(),
    st.integers(),
)
def test_a_spoken_secret_leaves_no_digit_whatever_language_is_stated(secret, language, cued, seed):
    rng = random.Random(seed)
    call = [rng.choice(TALK[rng.choice(sorted(TALK))])]  # a speaker may switch
    call += [rng.choice(TALK[language][2:]), rng.choice(CUES[language])] * cued
    # With no cue, only a run of number words shows that a secret has begun.
    groups = [] if cued else [" ".join(spell(int(digit), language) for digit in secret[:3])]
    call += groups
    secret = secret[3 * len(groups) :]
    while secret:
        size = rng.randint(1, 3)
        groups.append(say(secret[:size], language, rng))
        secret = secret[size:]
        if len(groups) > 1 and rng.random() < 0.4:
            call[-1] += rng.choice([" ", ", ", ". ", ", " + rng.choice(OPENERS[language])])
            call[-1] += groups[-1]
        else:
            call += rng.sample(TALK[language], rng.randint(0, 2))
            call.append(rng.choice(["", rng.choice(OPENERS[language])]) + groups[-1])
    if rng.random() < 0.5:
        call.append(f"{rng.choice(OPENERS[language])}{', '.join(groups)}?")
    if rng.random() < 0.5:
        call = list(map(without_accents, call))

    masker = Masker()
    masked = " | ".join(
        masker.mask("AB"[n % 2], text, rng.choice([*SUPPORTED, "nl"]))
        for n, text in enumerate(call)
    )
    said = set(re.findall(r"\w+", without_accents(" ".join(groups)))) - {"y", "e", "et"}
    assert said.isdisjoint(re.findall(r"\w+", without_accents(masked))), (call, masked)
