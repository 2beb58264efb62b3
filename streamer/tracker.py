"""The Python entry point: load a model once, then open any number of calls on it."""

import logging
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from streamer.audio.frames import PHONE_RATE, WIDE_RATE, check_format
from streamer.audio.vad import load_network
from streamer.bundle import load_bundle, load_speaker_model
from streamer.dialogue.rules import PhraseRule, make_rules
from streamer.errors import BundleError, NetworkError, RuleError
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.session.conversation import Conversation, Policy
from streamer.speakers.embeddings import FilterBankSpeakerModel, SpeakerModel
from streamer.speakers.enrolment import enrol
from streamer.speakers.roles import Roles, parse_roles
from streamer.speakers.spec import Defaults, PartySpec
from streamer.stream import Stream
from streamer.words.languages import SUPPORTED
from streamer.words.masking import Masker
from streamer.words.transcriber import WordsPolicy
from streamer.words.whisper import Whisper
from streamer.words.whisper_files import prepare_whisper

_NO_DEFAULTS = Defaults()

log = logging.getLogger(__name__)


class Tracker:
    """Threads may share a tracker, each with calls of its own."""

    def __init__(
        self,
        model: str | Path = "default",
        *,
        score_agents: bool = False,
        alerts: Sequence[Mapping[str, Any]] | None = None,
        enroll: Mapping[str, str | Path] | None = None,
        speaker_model: str | Path | None = None,
        words: bool | str | Path = False,
        transcripts: bool = True,
        mask: bool = True,
        hindsight: bool = False,
    ) -> None:
        """`model` is `default`, `open`, or a folder. `alerts` add to the default rules.

        `enroll` maps `NAME` or `NAME:ROLE` to a sample of that voice. `words` has spoken words
        scored, and may name a Whisper size or folder; without `transcripts`, their text stays in
        the call. `mask` hides numbers in all text. With `hindsight`, a call gives no events until
        `end`, and then all of them, rescored.
        """
        self.bundle = load_bundle(model)
        if self.bundle.review and not hindsight:
            raise BundleError(
                f"model {str(model)!r} looks ahead: it scores a turn by later ones too, so it "
                "cannot run live; use it on files with --hindsight"
            )
        self.score_agents = score_agents
        rules = make_rules(alerts, self.bundle.description.labels, score_agents)
        self._policy = Policy(self.bundle, rules, mask, hindsight)
        self._phrase_rules = [rule for rule in rules if isinstance(rule, PhraseRule)]
        if mask:
            self._check_phrases_are_not_masked()
        if speaker_model:
            self._speaker_model = FilterBankSpeakerModel(Path(speaker_model))
        self._known = enrol(self._speaker_model, enroll) if enroll else []
        self.whisper = _load_whisper("base" if words is True else words) if words else None
        watched = {rule.role for rule in self._phrase_rules if rule.role}
        self._words = WordsPolicy(self.whisper, transcripts, watched) if self.whisper else None
        if self.whisper and self.bundle.text_encoder:
            self.bundle.text_encoder.load()

    def open_call(
        self,
        rate: int = 16_000,
        channels: int = 1,
        *,
        call: str | None = None,
        roles: str | Roles = (),
        speakers: int | None = None,
        metadata: Mapping[str, str] | None = None,
        separate: bool = False,
        defaults: Defaults = _NO_DEFAULTS,
    ) -> Call:
        """Each of several channels is one party; a single signal may carry several `speakers`.

        `roles` has `customer`, `agent` or None for each channel, or in order of first speech.
        Channels that carry the same sound are one signal, unless they are said to be `separate`.
        """
        check_format(rate, channels)
        self.check_rules_for_audio()
        spec = PartySpec(
            channels,
            _stated(roles),
            speakers,
            defaults,
            self._known,
            self.score_agents,
            lambda: self._speaker_model,
        )
        return Call(self._open(call, metadata), spec, rate, self._words, separate)

    def open_stream(
        self,
        rate: int = 16_000,
        channels: int = 1,
        *,
        call: str | None = None,
        roles: str | Roles = (),
        speakers: int | None = None,
        metadata: Mapping[str, str] | None = None,
        separate: bool = False,
        partials: bool = False,
    ) -> Stream:
        """As `open_call`, for asyncio. With `partials`, long utterances are scored as they go."""
        opener = partial(
            self.open_call,
            rate,
            channels,
            call=call,
            roles=roles,
            speakers=speakers,
            metadata=metadata,
            separate=separate,
        )
        return Stream(opener, rate, channels, partials)

    def open_chat(
        self,
        *,
        call: str | None = None,
        roles: str | Roles = (),
        metadata: Mapping[str, str] | None = None,
        defaults: Defaults = _NO_DEFAULTS,
    ) -> Chat:
        """For turns that come whole, typed or spoken. `roles` go by order of first turns."""
        assigner = defaults.assigner(_stated(roles), self.score_agents)
        return Chat(self._open(call, metadata), assigner)

    def check_rules_for_audio(self) -> None:
        """Refuse a rule that a chat could raise, but no call."""
        if self._phrase_rules and not self.whisper:
            name = self._phrase_rules[0].name
            raise RuleError(f"the phrase rule {name!r} can never fire, since words are off")

    def warm_up(self) -> None:
        """Do now the loading that the first calls would otherwise wait for."""
        for rate in (PHONE_RATE, WIDE_RATE):
            load_network(rate)
            self.bundle.extractor.measure(np.zeros(rate, np.float32), rate)
        self._speaker_model.embed(np.zeros(WIDE_RATE, np.float32), WIDE_RATE)

    @cached_property
    def _speaker_model(self) -> SpeakerModel:
        return load_speaker_model(self.bundle)

    def _check_phrases_are_not_masked(self) -> None:
        """Rules see the masked text."""
        for rule in self._phrase_rules:
            for phrase in rule.phrases:
                masked = (Masker().mask("", phrase, code) for code in SUPPORTED)
                if phrase not in masked:
                    raise RuleError(
                        f"the phrase rule {rule.name!r} can never hear {phrase!r}, which is "
                        "masked; leave out its numbers and addresses, or use --keep-numbers"
                    )

    def _open(self, call: str | None, metadata: Mapping[str, str] | None) -> Conversation:
        name = uuid.uuid4().hex[:12] if call is None else call
        return Conversation(self._policy, name, metadata or {})


def _stated(roles: str | Roles) -> Roles:
    return parse_roles(roles) if roles else ()


def _load_whisper(name: str | Path) -> Whisper | None:
    try:
        return Whisper(prepare_whisper(name))
    except NetworkError as error:
        log.warning("%s; going on with voice alone", error)
        return None
