"""The speech gate: a second test, on the encoder's features, of what the VAD took for speech."""

from pathlib import Path

from streamer.features.voice import VoiceFeatures
from streamer.inference import open_network

# The probability of speech that a turn needs. Losing a real turn is worse than scoring a stray
# sound, unless it is as brief as a bark, a knock or a note of hold music.
_THRESHOLD = 0.2
_BRIEF_S, _THRESHOLD_IF_BRIEF = 0.5, 0.96


class SpeechGate:
    """A bundle keeps this layer in its cell's graph. It is cut out, so that it can run first."""

    def __init__(self, cell: Path) -> None:
        import onnx

        model = onnx.load(cell)
        ports = [model.graph.input[0].name], [model.graph.output[1].name]
        gate = onnx.utils.Extractor(model).extract_model(*ports)
        self._network, self._input = open_network(gate.SerializeToString()), ports[0][0]

    def passes(self, voice: VoiceFeatures, seconds: float) -> bool:
        probability: float = self._network.run(None, {self._input: voice.vector[None]})[0].item()
        return probability >= (_THRESHOLD_IF_BRIEF if seconds < _BRIEF_S else _THRESHOLD)
