"""The speech gate: a second test, on the encoder's features, of what the VAD took for speech."""

from pathlib import Path

from streamer.features.voice import VoiceFeatures
from streamer.inference import open_network

# The probability of speech that a turn needs. Losing a real turn is worse than scoring a stray
# sound, unless it is as brief as a bark or a knock. A mixed line's VAD lets in more of those.
_THRESHOLD = 0.2
_BRIEF, _BRIEF_IF_MIXED = (0.4, 0.5), (0.5, 0.96)  # seconds, probability


class SpeechGate:
    """A bundle keeps this layer in its cell's graph. It is cut out, so that it can run first."""

    def __init__(self, cell: Path) -> None:
        import onnx

        model = onnx.load(cell)
        ports = [model.graph.input[0].name], [model.graph.output[1].name]
        gate = onnx.utils.Extractor(model).extract_model(*ports)
        self._network, self._input = open_network(gate.SerializeToString()), ports[0][0]

    def passes(self, voice: VoiceFeatures, seconds: float, mixed: bool) -> bool:
        brief_s, if_brief = _BRIEF_IF_MIXED if mixed else _BRIEF
        probability: float = self._network.run(None, {self._input: voice.vector[None]})[0].item()
        return probability >= (if_brief if seconds < brief_s else _THRESHOLD)
