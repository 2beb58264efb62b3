"""The speech encoder: Whisper's lower layers, at the utterance's true length.

Neighbouring frames can be averaged before any layer, which halves the cost of the layers above.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.audio.frames import WIDE_RATE
from streamer.errors import InputError

WINDOW, HOP = 400, 160
HEAD_SIZE = 64
MAX_HALVINGS = 2
SPEECH_RMS = 0.05  # every utterance is brought to this level
_WEIGHTS = "model.safetensors"


class LogMel(nn.Module):
    """Whisper's spectrogram, as matrices so that it exports."""

    cosines: Tensor
    sines: Tensor
    filters: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        from transformers.audio_utils import mel_filter_bank

        bins = WINDOW // 2 + 1
        basis = torch.fft.rfft(torch.diag(torch.hann_window(WINDOW)))
        filters = mel_filter_bank(bins, bands, 0, WIDE_RATE / 2, WIDE_RATE, "slaney", "slaney")
        self.register_buffer("cosines", basis.real.clone(), persistent=False)
        self.register_buffer("sines", basis.imag.clone(), persistent=False)
        self.register_buffer("filters", torch.tensor(filters).float(), persistent=False)

    def forward(self, wave: Tensor) -> Tensor:
        """(batch, samples) to (batch, samples / HOP, bands)."""
        padded = functional.pad(wave, ((WINDOW - HOP) // 2, (5 * HOP - WINDOW) // 2))
        hops = padded.unflatten(1, (-1, HOP))
        windows = torch.cat((hops[:, :-2], hops[:, 1:-1], hops[:, 2:, : WINDOW - 2 * HOP]), 2)
        real, imaginary = windows @ self.cosines, windows @ self.sines
        level = ((real * real + imaginary * imaginary) @ self.filters).clamp(min=1e-10).log10()
        return (torch.maximum(level, level.amax((1, 2), keepdim=True) - 8) + 4) / 4


class Layer(nn.Module):
    """A transformer layer. `split_encoder` finds the second by its `attention_norm`'s name."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out_projection = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)

    def forward(self, frames: Tensor) -> Tensor:
        heads = frames.shape[2] // HEAD_SIZE
        projected = self.qkv(self.attention_norm(frames)).unflatten(2, (3, heads, HEAD_SIZE))
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind(0)
        attended = functional.scaled_dot_product_attention(query, key, value)
        frames = frames + self.out_projection(attended.transpose(1, 2).flatten(2))
        return frames + self.fc2(functional.gelu(self.fc1(self.mlp_norm(frames))))


class SpeechEncoder(nn.Module):
    """Layers count from 1. `taps` are the layers whose frames are pooled into the output."""

    positions: Tensor

    def __init__(
        self, whisper: dict[str, Tensor], taps: Sequence[int], halve_before: Sequence[int] = ()
    ) -> None:
        """`whisper` holds a checkpoint's encoder weights, by their names in transformers."""
        super().__init__()
        width, bands, _ = whisper["conv1.weight"].shape
        if f"layers.{max(taps) - 1}.fc1.weight" not in whisper:
            raise InputError(f"the recipe taps layer {max(taps)}, which this Whisper does not have")
        taps = sorted(set(taps))
        self.taps, self.halve_before, self.width = tuple(taps), tuple(halve_before), width
        self.log_mel = LogMel(bands)
        # Whisper's two convolutions, as matrices: onnxruntime has fast int8 code only for those.
        self.conv1 = nn.Linear(3 * bands, width)
        self.conv2 = nn.Linear(3 * width, width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(max(taps)))
        self.register_buffer("positions", whisper["embed_positions.weight"][:544].float())
        self.load_state_dict({"positions": self.positions, **_convert_weights(whisper, max(taps))})

    @property
    def size(self) -> int:
        return 2 * self.width * len(self.taps)

    @property
    def tap_strides(self) -> list[int]:
        """How many of Whisper's 20 ms frames each tap's frames stand for."""
        return [2 ** sum(before <= tap for before in self.halve_before) for tap in self.taps]

    def forward(self, wave: Tensor) -> Tensor:
        return pool(self.tap(wave))

    def tap(self, wave: Tensor) -> list[Tensor]:
        """(batch, samples) at any level, in 80 ms steps, to each tap's (batch, time, width)."""
        return self.tap_spectrogram(self.spectrogram(wave))

    def spectrogram(self, wave: Tensor) -> Tensor:
        wave = wave - wave.mean(1, keepdim=True)
        return self.log_mel(
            wave * SPEECH_RMS / (wave.square().mean(1, keepdim=True) + 1e-14).sqrt()
        )

    def tap_spectrogram(self, frames: Tensor) -> list[Tensor]:
        frames = functional.gelu(self.conv1(_neighbours(frames, 1)))
        frames = functional.gelu(self.conv2(_neighbours(frames, 2)))
        frames = frames + self.positions[: frames.shape[1]]
        tapped = []
        for number, layer in enumerate(self.layers, 1):
            for _ in range(self.halve_before.count(number)):
                frames = _halve(frames)
            frames = layer(frames)
            if number in self.taps:
                tapped.append(functional.layer_norm(frames, (self.width,)))
        return tapped


def pool(tapped: list[Tensor]) -> Tensor:
    """The mean and the standard deviation over time of each tap, side by side."""
    moments = []
    for frames in tapped:
        mean = frames.mean(1)
        moments += [mean, ((frames - mean[:, None]).square().mean(1) + 1e-4).sqrt()]
    return torch.cat(moments, 1)


def align_taps(tapped: list[Tensor], strides: list[int]) -> Tensor:
    """All taps side by side, at one frame for each 80 ms."""
    coarse = []
    for frames, stride in zip(tapped, strides, strict=True):
        for _ in range(MAX_HALVINGS + 1 - stride.bit_length()):
            frames = _halve(frames)
        coarse.append(frames)
    return torch.cat(coarse, 2)


def _halve(frames: Tensor) -> Tensor:
    return (frames[:, ::2] + frames[:, 1::2]) * 0.5


def _neighbours(frames: Tensor, stride: int) -> Tensor:
    """Each frame beside the one before and after, so that a matrix can convolve them."""
    padded = functional.pad(frames, (0, 0, 1, 1))
    return torch.cat((padded[:, :-2:stride], padded[:, 1:-1:stride], padded[:, 2::stride]), 2)


def _convert_weights(whisper: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    """From the names and shapes in transformers to ours."""
    weights = {}
    for name in ("conv1", "conv2"):
        weights[f"{name}.weight"] = whisper[f"{name}.weight"].transpose(1, 2).flatten(1)
        weights[f"{name}.bias"] = whisper[f"{name}.bias"]
    names = {
        "attention_norm": ["self_attn_layer_norm"],
        "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        "out_projection": ["self_attn.out_proj"],
        "mlp_norm": ["final_layer_norm"],
        "fc1": ["fc1"],
        "fc2": ["fc2"],
    }
    no_bias = torch.zeros_like(whisper["conv1.bias"])  # Whisper's keys have none
    for layer in range(layers):
        for ours, parts in names.items():
            sources = [f"layers.{layer}.{part}" for part in parts]
            target = f"layers.{layer}.{ours}"
            weights[f"{target}.weight"] = torch.cat([whisper[f"{s}.weight"] for s in sources])
            weights[f"{target}.bias"] = torch.cat(
                [whisper.get(f"{source}.bias", no_bias) for source in sources]
            )
    return weights


def load_whisper(name: str, revision: str | None = None) -> dict[str, Tensor]:
    """The encoder weights of a Whisper checkpoint: a folder, or a name on Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    path = Path(name, _WEIGHTS)
    try:
        source = path if path.is_file() else hf_hub_download(name, _WEIGHTS, revision=revision)
    except Exception as error:
        raise InputError(f"cannot fetch {name}: {str(error).splitlines()[0]}") from error
    prefix = "model.encoder."
    with safe_open(source, "pt") as file:
        names = [key for key in file.keys() if key.startswith(prefix)]  # noqa: SIM118
        if not names:
            raise InputError(f"{name} is not a Whisper checkpoint")
        return {key.removeprefix(prefix): file.get_tensor(key).float() for key in names}
