"""Typed turns in other languages, and what the text encoder is given."""

import pytest
from support import turns

from streamer import Tracker
from streamer.events import Alert, Notice
from streamer.storage.summary import SummaryBuilder
from streamer.words.sentences import Sentences
from streamer.words.text_encoder import normalise

DUTCH = "Ik wacht nu al drie weken op mijn bestelling en niemand belt mij terug."
LINES = {
    "es": ("Quisiera saber a qué hora abren mañana.", "Es una vergüenza, llevo un mes esperando."),
    "de": ("Wann öffnen Sie morgen früh?", "Eine Unverschämtheit, ich warte seit einem Monat."),
    "pt": (
        "Gostaria de saber a que horas abrem amanhã.",
        "É uma vergonha, estou há um mês à espera.",
    ),
    "fr": ("À quelle heure ouvrez-vous demain ?", "C'est une honte, j'attends depuis un mois."),
}


def play(tracker, lines):
    chat = tracker.open_chat(roles="customer,agent")
    return [event for line in lines for event in chat.say(*line)] + chat.end()


@pytest.mark.parametrize("language", LINES)
def test_a_question_and_a_complaint_differ_in_each_language(tracker, language):
    question, complaint = (turns(play(tracker, [("A", text)]))[0] for text in LINES[language])
    assert (question.language, complaint.language) == (language, language)
    assert question.emotion == "neutral"
    assert complaint.sentiment < -0.35


def test_short_replies_keep_a_speaker_s_language_and_a_whole_sentence_changes_it(tracker):
    texts = [LINES["de"][0], "ok", "AB-1234", "😊", "Could we go on in English, please?", "no"]
    found = turns(play(tracker, [("A", text) for text in texts]))
    assert [turn.language for turn in found] == ["de"] * 4 + ["en"] * 2


def test_a_short_complaint_stays_english_however_often_it_is_repeated(tracker):
    assert {t.language for t in turns(play(tracker, [("A", "I am fed up.")] * 8))} == {"en"}


def test_another_language_is_not_scored_and_says_so_once(tracker):
    events = play(tracker, [("A", DUTCH), ("B", DUTCH), ("A", DUTCH), ("A", LINES["fr"][1])])
    (notice,) = (event for event in events if isinstance(event, Notice))
    assert (notice.speaker, notice.reason, "'nl'" in notice.message) == ("A", "language", True)
    assert [(t.language, t.inputs) for t in turns(events)] == [("nl", [])] * 3 + [("fr", ["words"])]


def test_words_that_cannot_be_judged_neither_clear_an_alert_nor_erase_scores(tracker):
    lines = [("A", "This is a disgrace. Get me your manager right now."), *[("A", DUTCH)] * 4]
    events = play(tracker, lines)
    assert [event.state for event in events if isinstance(event, Alert)] == ["raised"]
    builder = SummaryBuilder()
    for event in events:
        builder.add(event)
    assert builder.summary().speakers == events[-1].summary.speakers
    assert builder.summary().speakers[0].closing_sentiment < -0.5


def test_a_restored_chat_goes_on_scoring_someone_whose_last_turn_was_foreign():
    tracker = Tracker(score_agents=True)
    chat, restored = tracker.open_chat(call="c"), tracker.open_chat(call="c")
    restored.restore(chat.say("agent", "Hello, how can I help?") + chat.say("agent", DUTCH), 1)
    assert turns(restored.say("agent", "Thank you for waiting so long."))[0].emotion


def test_emoji_get_their_names_and_capitals_are_lowered():
    assert normalise("It came 😠😠😠").split() == ["It", "came", "(angry", "face)"]
    assert normalise("👍🏽").strip() == "(thumbs up sign)"
    assert normalise("WHERE IS MY ORDER") == "where is my order!"
    assert normalise("I need a USB cable") == "I need a usb cable"


def test_a_spoken_turn_is_read_after_the_start_of_its_sentence():
    sentences = Sentences()
    assert sentences.extend("A", "Hello. I am not...", 9) == "Hello. I am not..."
    assert sentences.extend("B", "Mm-hm", 9) == "Mm-hm"
    assert sentences.extend("A", "at all", 0.5) == "I am not at all"
    assert sentences.extend("A", "happy.", 0.5) == "I am not at all happy."
    assert sentences.extend("A", "And so", 0.5) == "And so"
    assert sentences.extend("A", "Goodbye", 5) == "Goodbye"
    assert sentences.extend("A", None, 0.5) is None
    assert sentences.extend("A", "then", 0.5) == "then"


def test_speech_with_no_punctuation_is_carried_over_only_so_far():
    sentences = Sentences()
    assert max(len(sentences.extend("A", "and on", 0.3).split()) for _ in range(500)) < 30
