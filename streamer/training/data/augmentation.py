"""Audio augmentation: random rooms, microphones, noise and phone lines, and changes of voice.

With it, the way that a corpus was recorded cannot give away its labels.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamer.audio.frames import WIDE_RATE
from streamer.inference import Floats

PARAMETERS = 33  # numbers from 0 to 1 that settle one simulated channel
_BANDS_HZ = (0, 150, 300, 600, 1200, 2400, 4800, 8000)
_ROOMS = 256
_ROOM_SAMPLES = WIDE_RATE * 3 // 4
_BLOCK = 160  # samples over which the gate and the compressor hold one gain


def draw_parameters(channels: int) -> Tensor:
    return torch.rand(channels, PARAMETERS)


class _Settings:
    """Hands out the columns of a batch's parameters, one for each setting, as (batch, 1)."""

    def __init__(self, parameters: Tensor) -> None:
        self._columns = iter(parameters.T[:, :, None])

    def uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * next(self._columns)

    def decibels(self, low: float, high: float) -> Tensor:
        """As an amplitude."""
        return _amplitude(self.uniform(low, high))

    def bernoulli(self, probability: float) -> Tensor:
        return next(self._columns) < probability


class Augmenter:
    """Simulates recording channels, at 16 kHz."""

    def __init__(
        self, noise: Sequence[Floats], rooms: Sequence[Floats], device: str = "cpu"
    ) -> None:
        """`noise` is background sounds; `rooms` are measured impulse responses."""
        self.device = device
        self._noise = (torch.from_numpy(np.concatenate(noise)) if noise else torch.zeros(1)).to(
            device
        )
        self._rooms = _draw_rooms([torch.from_numpy(room) for room in rooms]).to(device)

    def __call__(
        self,
        wave: Tensor,
        parameters: Tensor,
        speech_samples: int | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Pass each row of (batch, samples) through the channel that its parameters settle.

        `speech_samples` is how much of a row is not silence, which sets the level of the noise.
        The hiss comes from `generator`, or else from torch's own.
        """
        settings, samples = _Settings(parameters), wave.shape[1]
        size = _fast_size(samples + _ROOM_SAMPLES)
        hertz = torch.fft.rfftfreq(size, 1 / WIDE_RATE, device=wave.device)
        wave = self._reverberate_and_equalise(wave, settings, hertz)
        power = wave.square().sum(1, keepdim=True) / (speech_samples or samples)
        wave = self._add_noise(wave / (power + 1e-14).sqrt(), settings, hertz, generator)
        return _transmit(_shape_dynamics(wave, settings), settings, hertz)

    def augment_one(
        self,
        wave: Floats,
        parameters: Tensor,
        speech_samples: int | None = None,
        generator: torch.Generator | None = None,
    ) -> Floats:
        return self(torch.from_numpy(wave)[None], parameters, speech_samples, generator)[0].numpy()

    def _reverberate_and_equalise(self, wave: Tensor, settings: _Settings, hertz: Tensor) -> Tensor:
        room = _spectrum(self._rooms[settings.uniform(0, _ROOMS).long()[:, 0]], hertz)
        wet = settings.bernoulli(0.4) * settings.decibels(-22, 0)
        bands_db = torch.cat([settings.uniform(-7, 7) for _ in _BANDS_HZ], 1)
        equaliser = _amplitude((bands_db * settings.bernoulli(0.8)) @ _band_shapes(hertz))
        spectrum = _spectrum(wave, hertz) * (1 + wet * room) * equaliser
        return torch.fft.irfft(spectrum)[:, : wave.shape[1]]

    def _add_noise(
        self, wave: Tensor, settings: _Settings, hertz: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """Coloured hiss and background sounds, for speech at unit power."""
        samples = wave.shape[1]
        white = torch.randn(wave.shape, generator=generator, device=wave.device)
        hiss = _spectrum(white, hertz) * (hertz + 50) ** settings.uniform(-1, 0)
        hiss = _unit(torch.fft.irfft(hiss)[:, :samples])
        wave = wave + hiss * (settings.bernoulli(0.6) * settings.decibels(-45, -14))
        start = settings.uniform(0, len(self._noise)).long()
        sounds = self._noise[(start + torch.arange(samples, device=wave.device)) % len(self._noise)]
        return wave + _unit(sounds) * settings.bernoulli(0.3) * settings.decibels(-35, -12)


def _shape_dynamics(wave: Tensor, settings: _Settings) -> Tensor:
    """A noise gate, a compressor and soft clipping."""
    envelope = _envelope(wave)
    gate = (envelope / settings.decibels(-28, -12)).clamp(max=1) ** (settings.bernoulli(0.3) * 2)
    compressor = envelope.clamp(min=0.2) ** (settings.bernoulli(0.2) * settings.uniform(-0.6, 0))
    ceiling = torch.where(settings.bernoulli(0.1), settings.uniform(2, 6), 1e3)
    return torch.tanh(wave * gate * compressor / ceiling) * ceiling


def _transmit(wave: Tensor, settings: _Settings, hertz: Tensor) -> Tensor:
    """A band-pass filter, which for a phone line is narrow, and followed by 8 kHz mu-law."""
    phone = settings.bernoulli(0.45)
    low = torch.where(phone, settings.uniform(120, 400).clamp(max=310), settings.uniform(10, 120))
    high = torch.where(phone, settings.uniform(3400, 4000), settings.uniform(5000, 14000))
    high_pass = (1 + (hertz / low - 1) / settings.uniform(0.1, 0.85) ** 2).clamp(0, 1)
    low_pass = ((high - hertz) / 300).clamp(0, 1)
    spectrum, size = _spectrum(wave, hertz) * (high_pass * low_pass), 2 * (len(hertz) - 1)
    narrow = torch.fft.irfft(spectrum[:, : size // 4 + 1], size // 2) / 2
    coded = torch.fft.rfft(_mu_law(narrow * settings.decibels(-45, -24))) * 2
    wide = torch.fft.irfft(spectrum, size) * settings.decibels(-40, -22)
    return torch.where(phone, torch.fft.irfft(coded, size), wide)[:, : wave.shape[1]]


def change_speed(wave: Tensor, samples: int) -> Tensor:
    """Resample to this length. Pitch and formants move too, which makes a new voice."""
    return torch.fft.irfft(torch.fft.rfft(wave), samples)


def restore_formants(sped_up: Tensor, factor: float, effort: float) -> Tensor:
    """Move back the formants of (1, samples) that play `factor` times too fast.

    That leaves the same voice at a higher pitch. `effort` tilts the spectrum upwards, as
    shouting does.
    """
    size, window = 512, torch.hann_window(512)
    spectrum = torch.stft(sped_up[0], size, size // 4, window=window, return_complex=True).T
    envelope, bins = _log_envelope(spectrum, sped_up.std()), torch.arange(spectrum.shape[1])
    wanted = envelope[:, (bins * factor).round().long().clamp(max=len(bins) - 1)]
    tilt = effort * ((bins * WIDE_RATE / size).clamp(200, 2000) / 200).log()
    spectrum = spectrum * ((wanted - envelope).clamp(-4, 4) + tilt).exp()
    return torch.istft(spectrum.T, size, size // 4, window=window, length=sped_up.shape[1])[None]


def whisper(wave: Floats) -> Floats:
    """The same words with no voicing: noise under their spectral envelope, with less bass."""
    size, window, samples = 512, torch.hann_window(512), torch.from_numpy(wave)
    speech, noise = (
        torch.stft(each, size, size // 4, window=window, return_complex=True).T
        for each in (samples, torch.randn_like(samples))
    )
    bass_cut = (torch.fft.rfftfreq(size, 1 / WIDE_RATE) / 900).clamp(max=1) ** 2
    spectrum = noise * _log_envelope(speech, samples.std()).exp() * bass_cut
    whispered = torch.istft(spectrum.T, size, size // 4, window=window, length=len(wave))
    return (whispered * samples.std() / whispered.std()).numpy()


def _log_envelope(spectrum: Tensor, level: Tensor) -> Tensor:
    """Of (frames, bins), by cepstral smoothing. `level` is the wave's, and sets a floor."""
    size = 2 * (spectrum.shape[1] - 1)
    magnitude = peaks = (spectrum.abs() + 1e-4 * level).log()
    coarse = torch.fft.fftfreq(size, 1 / size).abs() < 26  # samples: under any pitch period
    for _ in range(4):  # the envelope comes to rest on the harmonics
        envelope = torch.fft.rfft(torch.fft.irfft(peaks) * coarse).real
        peaks = torch.maximum(magnitude, envelope)
    return envelope


def _spectrum(wave: Tensor, hertz: Tensor) -> Tensor:
    """At these frequencies, for which the wave is padded with silence."""
    return torch.fft.rfft(wave, 2 * (len(hertz) - 1))


def _fast_size(samples: int) -> int:
    """The next length with only small factors, which transforms fast."""
    step = 1 << (samples.bit_length() - 3)
    return step * math.ceil(samples / step)


def _amplitude(decibels: Tensor) -> Tensor:
    return 10 ** (decibels / 20)


def _unit(wave: Tensor) -> Tensor:
    return wave / (wave.square().mean(1, keepdim=True) + 1e-10).sqrt()


def _band_shapes(hertz: Tensor) -> Tensor:
    """(bands, bins) triangles that sum to one."""
    octave = (hertz / _BANDS_HZ[1]).clamp(min=0.5).log2() + 1
    centres = torch.arange(len(_BANDS_HZ), device=hertz.device)[:, None]
    return (1 - (octave - centres).abs()).clamp(min=0)


def _envelope(wave: Tensor) -> Tensor:
    power = functional.avg_pool1d(wave[:, None].square(), _BLOCK, ceil_mode=True)
    smooth = functional.avg_pool1d(power, 7, 1, 3).sqrt()
    return functional.interpolate(smooth, wave.shape[1], mode="linear")[:, 0]


def _mu_law(wave: Tensor) -> Tensor:
    steps = (wave.abs().clamp(max=1).mul(255).log1p() * 127 / math.log(256)).round()
    return wave.sign() * (steps * math.log(256) / 127).expm1() / 255


def _draw_rooms(measured: list[Tensor]) -> Tensor:
    """Echoes without the direct sound: decaying noise, and the tails of the measured rooms."""
    generator = torch.Generator().manual_seed(0)
    seconds = torch.arange(_ROOM_SAMPLES) / WIDE_RATE
    decay_s = 0.1 + 0.7 * torch.rand(_ROOMS, 1, generator=generator)
    rooms = torch.randn(_ROOMS, _ROOM_SAMPLES, generator=generator) * 1e-3 ** (seconds / decay_s)
    for index, response in enumerate(measured * (_ROOMS // 8 // max(1, len(measured)))):
        tail = response[int(response.abs().argmax()) :][:_ROOM_SAMPLES]
        rooms[index] = functional.pad(tail, (0, _ROOM_SAMPLES - len(tail)))
    rooms[:, : WIDE_RATE // 400] = 0
    return rooms / rooms.norm(dim=1, keepdim=True)
