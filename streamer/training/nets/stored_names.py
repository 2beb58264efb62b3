"""The names that bundle format 1 fixes: its files, its ONNX ports and its stored tensors.

Users' bundles have these for ever, whatever the modules here come to be called.
"""

from streamer.dialogue.cell import CONTEXT_MASK, PROJECTED, TEXT_MASK, VOICE_MASK

CELL_FILE, BACKWARD_CELL_FILE, LOOK_AHEAD_FILE = "dialogue.onnx", "backward.onnx", "review.onnx"
WEIGHTS_FILE, AROUSAL_FILE = "dialogue.safetensors", "arousal.onnx"

# In the order of `LiveStep.forward`. Only a cell that updates listeners has the last of each.
CELL_INPUTS = (
    "voice",
    "cues",
    "pause",
    VOICE_MASK,
    "words",
    TEXT_MASK,
    CONTEXT_MASK,
    PROJECTED,
    "party",
    "history",
    "emotion",
    "listeners",
)
CELL_OUTPUTS = (
    "next_probabilities",
    "next_speech",
    "next_attention",
    "next_party",
    "next_scene",
    "next_emotion",
    "next_digest",
    "next_listeners",
)
CELL_FREE_AXES = {"history": {1: "history_count"}, "listeners": {1: "listeners_count"}}
LOOK_AHEAD_INPUTS, LOOK_AHEAD_OUTPUT = ("outputs", "emotions"), "logits"
AROUSAL_INPUTS, AROUSAL_OUTPUT = ("voice", "cues"), "scores"
ENCODER_INPUT, ENCODER_OUTPUT = "wave", "pooled"
TEXT_ENCODER_INPUT, TEXT_ENCODER_OUTPUT = "tokens", "words"

# From a layer or parameter of `LiveStep` to its name in the weights file.
_TENSORS = {
    "voice_projection": "project",
    "text_projection": "tone",
    "speech_gate": "speech",
    "cell.rnn.global_gru": "cell.scene_gru",
    "cell.rnn.attention": "cell.attention",
    "cell.rnn.party_gru": "cell.party_gru",
    "cell.rnn.emotion_gru": "cell.emotion_gru",
    "cell.rnn.listener_gru": "cell.listener_gru",
    "cell.filter.rotation": "cell.filter.rotate",
    "cell.filter.initial_logits": "cell.filter.first_belief",
    "cell.filter.transition_logits": "cell.filter.changes",
    "cell.filter.continuation_bonus": "cell.filter.haste",
    "cell.filter.log_initial_variance": "cell.filter.log_baseline_variance",
    "cell.filter.log_process_noise": "cell.filter.log_drift",
    "cell.filter.offsets": "cell.filter.patterns",
    "cell.filter.log_observation_noise": "cell.filter.log_noise",
    "cell.filter.log_degrees_of_freedom": "cell.filter.log_tail",
    "cell.voice.noise_model.0": "cell.doubt.0",
    "cell.voice.noise_model.2": "cell.doubt.2",
    "cell.voice.embedding.0": "cell.utterance.0",
    "cell.voice.correction.0": "cell.hidden.0",
    "cell.voice.correction.3": "cell.classify",
    "cell.text.tone_label_logits": "cell.meanings",
    "cell.text.persistence": "cell.persist",
    "cell.text.embedding": "cell.mention",
    "cell.text.correction.0": "cell.interpret.0",
    "cell.text.correction.3": "cell.interpret.3",
    "cell.joint.embedding": "cell.joint.embedding",
    "cell.joint.correction.0": "cell.joint.correction.0",
    "cell.joint.correction.3": "cell.joint.correction.3",
    "cell.fusion.voice_calibration": "cell.calibrate",
    "cell.fusion.transcript_calibration": "cell.wariness",
}


def stored_name(name: str) -> str:
    """The name in the weights file of a key of `LiveStep.state_dict()`."""
    layer, _, tensor = name.rpartition(".")
    return _TENSORS.get(name) or f"{_TENSORS[layer]}.{tensor}"
