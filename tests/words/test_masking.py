import random
import re
import subprocess

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import RATE, json_lines, of_type, program, run, turns, unavailable

from streamer import Tracker
from streamer.errors import NetworkError
from streamer.words.masking import MASK, Masker, mask_numbers, mask_value
from streamer.words.whisper_files import prepare_whisper

DIGIT_NAMES = {
    "en": "zero one two three four five six seven eight nine",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
    "pt": "zero um dois três quatro cinco seis sete oito nove",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf",
}
CUES = {
    "en": ["My card number is", "What is your PIN?", "the account", "Read me the security code."],
    "es": ["Mi tarjeta es", "¿Cuál es su código?"],
    "de": ["Meine Kontonummer ist", "Und die Geheimzahl?"],
    "pt": ["O número do cartão é", "Qual é o código?"],
    "fr": ["Mon numéro de carte est", "Votre code ?"],
}
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
TALK = [
    "Okay.",
    "yes, go on",
    "Sorry, the line is rather bad.",
    "I need my glasses for this.",
    "Thank you, I have got that.",
]
MOVING_ON = [
    "Thank you, that has gone through.",
    "Is there anything else today?",
    "I would like to ask about delivery.",
    "Of course, what would you like to know?",
    "I am putting a new order together.",
]


def mask_call(call, masker=None):
    """Turns are divided by " | ", and the speakers alternate."""
    masker = masker or Masker()
    return " | ".join(masker.mask("AB"[n % 2], text) for n, text in enumerate(call.split(" | ")))


def check(marked):
    """What stands between < and > must be masked, and nothing else."""
    masked = mask_call(re.sub("[<>]", "", marked))
    assert re.sub(r"\[(number|date|email|password)\]", "#", masked) == re.sub("<.*?>", "#", marked)


@pytest.mark.parametrize(
    "marked",
    [
        "It's <4111 1111-1111 1111>, thanks",
        "call +<44 (0)20 7946 0958>.",
        "<four one, uh, double seven oh nine> please",
        "ending in <forty-two seventeen>",
        "the one that ends in <2021>",
        "GB<29NWBK60161331926819>",
        "<5550100123> minutes ago",
        "I paid $<5,500,000,000,000,004>",
        "Take <5500 0000 0000 0004 three hundred> euros",
        "PIN <9034, 50> pounds please",
        "the PIN is <1030> am I blocked?",
        "my PIN is <10:30>",
        "CVC <double 3 8>",
        "<31, right, 07, yep, 52>",
        "The code is $<519> and $40 is the price",
        "$<519> is the security code",
        "my card is $<5,500>",
        "my PIN is <oh oh oh oh>",
        "it is <for one one one>",
        "account <5-5-0-0, to, won, ate> to close",
        "رقم <٥٥٠٠ ١٢٣٤> | <５５００> | <⑤⑤①> | <五五〇一>",  # noqa: RUF001
        "Mi PIN es <treinta y dos once>",
        "Meine Geheimzahl ist <achtundvierzig zwo null>",
        "O cartão é <cinco meia um um>",
        "Mon code est <quatre-vingt-dix-sept douze>",
        "<37>.",
    ],
)
def test_secret_numbers_are_masked_however_they_are_written(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "Your PIN? | <9> | okay | <oh> | okay | <too> | <One>. | So that is <9, 0, 2, 1>, yes?",
        "The security code? | It is on the back, I think, $<519>.",
        "Card number? | <55> | Nierow | big | I'm | Go on | <4> am | <6th> row | <five> dollars",
        "the PIN starts with <nine> and the next one is <one>, after that I make it <eight>",
        "7 | <3> | <0> | <5>",
        "I have it here, 31 | after that <07> | last of all <52>",
        "<5500 0000 0000 0004> | <November 2031>",
    ],
)
def test_a_secret_is_followed_over_turns_and_parties(marked):
    check(marked)


@pytest.mark.parametrize(
    "marked",
    [
        "It expires in <November, 2031>",
        "Expiry? | <11/31>",
        "my card is good until <May 2031>",
        "I was born on the <ninth of June nineteen seventy one>",
        "Date of birth? | the <ninth> | of <June> | <1971>",
        "my card is good until <eleven thirty one>",
        "My date of birth is the <ninth> of the <sixth, seventy one>",
        "It's <June 9, 1970> time",
        "Her birthday is <June 9>",
        "<June 9, 2016> is his date of birth",
        "Please confirm your details | <9 June 1971>",
        "Nací el <nueve de junio de mil novecientos setenta y uno>",
        "Write to <a_b+c@mail.example.co.uk>.",
        "it's <blue river 89 at example dot org>, thanks",
        "<first.last at example.com>",
        "Your e-mail? | it's <first dot last> | <at example dot com>",
        "My email is <b l u e at g mail dot com>",
        "mi correo es <azul arroba example punto es>",
        "My password is <Heron42!>",
        "password:<heron>",
        "the password for my account is <grey heron>, can you check",
        "My password is <correct heron paper staple>",
        "my passphrase is <the quick grey heron>",
        "my password is <I love herons>",
        "I changed my password to <Heron2031>",
        "<heron> is my password",
        "My password is | <heron> | Okay | <blue sky>",
        "My pass word is <heron> | Understood",
        "What is your password? | <heron> | So that is <heron>, thanks",
        "My password is <capital H e r o n four two>",
        "Mein Passwort lautet <Graureiher>",
    ],
)
def test_dates_addresses_and_passwords_are_masked(marked):
    check(marked)


ORDINARY = [
    "I rang 4 times since 2023 about the $80",
    "Can you refund the $120?",
    "I waited 120 minutes, twice, since March 3, 2021",
    "I paid $1,250.50 at 10:30 on the 3rd",
    "Your balance is one hundred and thirteen dollars",
    "It takes about 3 to 5 business days",
    "I have two cards and ordered 3 pizzas",
    "I entered my PIN 3 times",
    "3 times!",
    "Oh no, no one called. One of you said, um, give me a second, once it is due",
    "One moment",
    "Oh, okay.",
    "Please send me a new one, and the dos and don'ts too",
    "Tengo una pregunta, un momento",
    "Ich habe ein Problem und warte seit drei Tagen",
    "Wir freuen uns, um Ihnen zu helfen",
    "Eu tenho um problema com um dos produtos",
    "J'ai un souci avec une facture de vingt et un euros",
    "My password is not working",
    "The password is wrong, and I forgot my password hint",
    "Look at example.com, or the shop at example.org",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_talk_stays_readable_even_just_after_a_secret(text):
    assert mask_numbers(text) == text
    assert mask_call(f"My PIN is 9034 | {text}") == f"My PIN is {MASK} | {text}"


def test_a_lone_surrogate_is_only_punctuation():
    check("<five \ud800 five one>")


def test_an_amount_that_was_asked_for_is_no_secret():
    check("Card number <5500 0000 0000 0004> | How much would you like to pay? | $250")


def test_masking_lapses_when_the_talk_has_moved_on():
    check("My PIN is <9034> | Thanks. | I ordered <two>")
    check(" | ".join(["My PIN is <9034>", *MOVING_ON, "I ordered two"]))


@pytest.mark.parametrize("text", ["7", "and then I make it 42", "$519", "June 9", "Heron42"])
def test_after_a_resume_anything_may_be_part_of_a_secret(text):
    masker = Masker()
    masker.resume()
    assert not re.search(r"\d", masker.mask("A", text))
    mask_call(" | ".join(MOVING_ON), masker)
    assert masker.mask("A", "I ordered two") == "I ordered two"


def write_group(digits, language, rng):
    names = DIGIT_NAMES[language].split()
    form = rng.choice(["figures", "spaced", "words", "mixed", "wide", "spoken"])
    if form == "figures":
        return digits
    if form == "wide":
        return "".join(chr(0x660 + int(digit)) for digit in digits)
    if form == "spoken" and language == "en":
        if re.fullmatch("[2-9][1-9]", digits):
            return f"{TENS.split()[int(digits[0]) - 2]}-{names[int(digits[1])]}"
        words = " ".join(names[int(digit)] for digit in digits).replace("zero", "oh")
        return re.sub(r"\b(\w+) \1\b", r"double \1", words)
    share = {"spaced": 0, "mixed": 0.5}.get(form, 1)
    items = [names[int(digit)] if rng.random() < share else digit for digit in digits]
    return rng.choice([" ", ", ", "-", ". "]).join(items)


@settings(max_examples=500)
@given(
    st.text("0123456789", min_size=3, max_size=19),
    st.sampled_from(sorted(DIGIT_NAMES)),
    st.booleans(),
    st.integers(),
)
def test_a_secret_never_leaves_more_than_two_digits(secret, language, announced, seed):
    rng = random.Random(seed)
    if not announced and language != "en":
        language = "de"  # unannounced, a lone "um" or "un" is taken for a word
    call = rng.sample(TALK, 2) + [rng.choice(CUES[language])] * announced
    groups = []
    while secret:
        size = rng.choice([1, 1, 2, 2, 3, 4, 19])
        groups.append(write_group(secret[:size], language, rng))
        secret = secret[size:]
    for n, group in enumerate(groups):
        if n and rng.random() < 0.4:
            call[-1] += rng.choice([" ", ", ", ", okay, ", " uh ", " and then ", " - "]) + group
        else:
            call += rng.sample(TALK, rng.choice([0, 0, 1, 2]))
            call.append(rng.choice(["", "", "it's ", "then ", "Sorry, "]) + group)
    call[-1] += rng.choice(["", ".", ", thanks", " I think"])
    if rng.random() < 0.5:
        call.append(f"So that is {', '.join(groups)}, is that right?")
    masked = mask_call(" | ".join(call))
    names = "|".join(f"{DIGIT_NAMES[language]} {TENS} double".split())
    assert len(re.findall(rf"\d|\b(?:{names})\b", masked)) <= 2, masked


PIECES = [
    *" ".join([*DIGIT_NAMES.values(), *ORDINARY]).split(),
    *["password", "is", "@", "at", "dot", "com", "May", "fifth", "double", "born", "email", "[x]"],
    *["hundert", "tausend", "millions", "İ", "ß", "½", "\u0301", "\ud800", ";", ":", "\n"],
]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)), max_size=4), st.booleans())
def test_any_text_is_only_ever_cut_and_keeps_no_long_number(call, spaced):
    masker = Masker()
    for pieces in call:
        text = (" " * spaced).join(pieces)
        masked = masker.mask("A", text)
        kept = re.split(r"\[(?:number|date|email|password)\]", masked)
        assert re.fullmatch(".+".join(map(re.escape, kept)), text, re.DOTALL)
        assert not re.search(r"[1-9]{7}", masked)


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ("+1 (555) 010-0123", MASK),
        ("from 5500_0000_0000_0004", f"from {MASK}"),
        ("20-45-77", MASK),
        ("٥٥٥٠١٠٠", MASK),  # noqa: RUF001
        ("five five five oh one two three", MASK),
        ("cvv=519", f"cvv={MASK}"),
        ("sip:15550100123@example.com", "sip:[email]"),
        ("first.last%40example.com", "[email]"),
        ("tier 2, campaign 10452", None),
        ("accounts-2", None),
    ],
)
def test_metadata_loses_long_numbers_and_addresses(value, masked):
    assert mask_value(value) == (masked or value)


def test_numbers_are_kept_only_if_asked(tracker):
    for chosen, text in (tracker, f"card {MASK}"), (Tracker(mask=False), "card 41111111"):
        assert turns(chosen.open_chat().say("customer", "card 41111111"))[0].text == text


def test_a_spoken_card_number_is_masked_in_the_transcript(tmp_path):
    espeak = program("espeak-ng")
    try:
        prepare_whisper("base")
    except NetworkError as error:
        unavailable(str(error))
    script = [
        (1, "Could I have your card number, please?"),
        (0, "Sure, it's four, one, two, seven."),
        (0, "thirty eight"),
        (1, "Okay."),
        (0, "double two, one, four"),
        (0, "seven"),
        (1, "So that is four, one, two, seven, three, eight. Is that right?"),
        (0, "Yes. Thank you very much."),
    ]
    blocks = []
    for channel, text in script:
        subprocess.run([espeak, "-s", "150", "-w", tmp_path / "line.wav", text], check=True)
        samples, rate = soundfile.read(tmp_path / "line.wav")
        speech = np.pad(soxr.resample(samples, rate, RATE) / 2, RATE // 2)
        blocks.append(np.outer(speech, np.eye(2)[channel]))
    soundfile.write(tmp_path / "call.wav", np.concatenate(blocks), RATE)

    def transcribe(*options):
        events = json_lines(run(tmp_path / "call.wav", "--json", "--words", *options).stdout)
        return " ".join(turn["text"] or "" for turn in of_type("turn", events)).lower()

    digit = re.compile(rf"\d|\b(?:{'|'.join(DIGIT_NAMES['en'].split())})\b")
    assert len(digit.findall(transcribe("--keep-numbers"))) >= 10
    masked = transcribe()
    assert (digit.findall(masked), "thank you" in masked) == ([], True)
