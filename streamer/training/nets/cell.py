"""The cell of a bundle: one turn's emotion, from its voice, its words and the dialogue so far.

voice -> baseline filter -> voice branch -+                 +-> voice logits -+
                                          +-> DialogueRNN --+-> joint branch -+-> fusion
words ---------------------> text branch -+                 +-> text logits --+
"""

from typing import TypeVar

import torch
from torch import Tensor

from streamer.training.data.batches import TurnInputs, map_fields
from streamer.training.data.texts import TONES
from streamer.training.nets.baseline_filter import BaselineFilter, Mixture
from streamer.training.nets.dialogue_model import DialogueCell
from streamer.training.nets.dialogue_rnn import DialogueRNN, RnnState, RnnStep
from streamer.training.nets.fusion import TINY, Fusion
from streamer.training.nets.joint_branch import JointBranch
from streamer.training.nets.party_state import PartyLayout, PartyState, VoiceStatistics
from streamer.training.nets.text_branch import TextBranch, Words, update_recent_tones
from streamer.training.nets.voice_branch import Voice, VoiceBranch, update_statistics
from streamer.training.recipe import Variant

VoiceState = TypeVar("VoiceState", VoiceStatistics, Mixture)


class Cell(DialogueCell[TurnInputs]):
    """Untrained, it gives the baseline filter's prediction: all that adds to it starts at zero."""

    def __init__(self, emotion_offsets: Tensor, width: int, variant: Variant) -> None:
        """`emotion_offsets` is (labels, features): each emotion's mean, less that of neutral."""
        super().__init__()
        labels, features = emotion_offsets.shape
        self.layout = PartyLayout(width, len(TONES), features, labels)
        self.party_size = sum(self.layout.sizes)
        self.rnn = DialogueRNN(width, variant)
        self.filter = BaselineFilter(emotion_offsets)
        self.voice = VoiceBranch(features, labels, width)
        self.fusion = Fusion(labels)
        self.text = TextBranch(labels, width)
        self.joint = JointBranch(labels, width)

    def forward(self, turn: TurnInputs, state: RnnState) -> tuple[Tensor, RnnStep]:
        """Give (batch, labels) log probabilities, and the states after the turn."""
        party = self.layout.unpack(state.party if self.rnn.variant.party_state else 0 * state.party)
        voice, words = Voice.of(turn), Words.of(turn)

        # How does this voice differ from the way that its speaker usually sounds?
        filtered = self.filter(
            voice.features,
            party.baseline,
            is_first=party.statistics.turns < 1,
            continuation=voice.continuation,
            log_noise_scale=self.voice.log_noise_scale(voice),
        )

        # Voice and words enter the dialogue's states together.
        utterance = self.voice.embed(voice, filtered, party.statistics)
        utterance = utterance + self.text.embed(words) + self.joint.embed(words)
        step = self.rnn(utterance, state._replace(party=party.hidden))

        # Each gives its own prediction, in the light of those states.
        voice_logits = self.voice.classify(filtered, utterance, step.emotion)
        text_logits = self.text.classify(words, party.recent_tones, step)

        # Once this party's words are known, the states may reinterpret both.
        recent_tones = update_recent_tones(party.recent_tones, words)
        calibrated = self.fusion.voice_calibration(voice_logits)
        corrections = self.joint.correct(words, voice.mask * calibrated.softmax(1), utterance, step)
        has_words = recent_tones.sum(1, keepdim=True) > 0
        for_voice, for_text = (corrections * has_words[:, None]).unbind(1)
        probabilities = self.fusion(calibrated + for_voice, text_logits + for_text, turn)

        statistics = update_statistics(party.statistics, voice, voice_logits)
        next_party = PartyState(
            hidden=step.party,
            recent_tones=recent_tones,
            statistics=_where_voiced(voice, statistics, party.statistics),
            baseline=_where_voiced(voice, filtered.state, party.baseline),
        )
        return (probabilities + TINY).log(), step._replace(party=next_party.pack())


def _where_voiced(voice: Voice, updated: VoiceState, earlier: VoiceState) -> VoiceState:
    """A turn with no voice leaves what is known of the speaker's voice as it was."""
    voiced = (voice.mask > 0).view(-1, *[1] * (earlier[0].dim() - 1))
    return map_fields(lambda new, old: torch.where(voiced, new, old), updated, earlier)
