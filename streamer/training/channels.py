"""Random microphones, rooms and phone lines, so that the recording cannot give away the label."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from streamer.training.encoder import RATE

DICE = 33  # uniform numbers that settle one channel
_BANDS_HZ = (0, 150, 300, 600, 1200, 2400, 4800, 8000)
_ROOMS = 256
_ROOM_SAMPLES = RATE * 3 // 4
_BLOCK = 160  # samples over which the gate and the compressor hold one gain


class Channels:
    def __init__(self, noise: Tensor, rooms: list[Tensor]) -> None:
        """`noise` is background sounds end to end; `rooms` are measured impulse responses."""
        self.device = noise.device
        self._noise = noise
        self._rooms = _draw_rooms(rooms).to(noise.device)

    def __call__(self, wave: Tensor, dice: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Pass each row of (batch, samples) through the channel that its row of `dice` names."""
        rolls = iter(dice.T[:, :, None])

        def between(low: float, high: float) -> Tensor:
            return low + (high - low) * next(rolls)

        def chance(share: float) -> Tensor:
            return next(rolls) < share

        samples = wave.shape[1]
        spoken = samples if lengths is None else lengths[:, None]
        size = _fast_size(samples + _ROOM_SAMPLES)
        hertz = torch.fft.rfftfreq(size, 1 / RATE, device=wave.device)

        room = torch.fft.rfft(self._rooms[between(0, _ROOMS).long()[:, 0]], size)
        wet = chance(0.4) * _amplitude(between(-22, 0))
        bands_db = torch.cat([between(-7, 7) for _ in _BANDS_HZ], 1) * chance(0.8)
        colour = _amplitude(bands_db @ _band_shapes(hertz))
        spectrum = torch.fft.rfft(wave, size) * (1 + wet * room) * colour
        wave = torch.fft.irfft(spectrum, size)[:, :samples]
        level = (wave.square().sum(1, keepdim=True) / spoken + 1e-14).sqrt()
        wave = wave / level

        hiss = torch.fft.rfft(torch.randn_like(wave), size) * (hertz + 50) ** between(-1, 0)
        wave = wave + _unit(torch.fft.irfft(hiss, size)[:, :samples]) * (
            chance(0.6) * _amplitude(between(-45, -14))
        )
        steps = torch.arange(samples, device=wave.device)
        sounds = self._noise[(between(0, len(self._noise)).long() + steps) % len(self._noise)]
        wave = wave + _unit(sounds) * chance(0.3) * _amplitude(between(-35, -12))

        envelope = _envelope(wave)
        gate = (envelope / _amplitude(between(-28, -12))).clamp(max=1) ** (chance(0.3) * 2)
        squeeze = envelope.clamp(min=0.2) ** (chance(0.2) * between(-0.6, 0))
        wave = wave * gate * squeeze
        ceiling = torch.where(chance(0.1), between(2, 6), 1e3)
        wave = torch.tanh(wave / ceiling) * ceiling

        phone = chance(0.35)
        low = torch.where(phone, between(120, 320), between(10, 120))
        high = torch.where(phone, between(3400, 4000), between(5000, 14000))
        passed = (1 + (hertz / low - 1) / between(0.01, 0.7)).clamp(0, 1) * (
            (high - hertz) / 300
        ).clamp(0, 1)
        spectrum = torch.fft.rfft(wave, size) * passed
        narrow = torch.fft.irfft(spectrum[:, : size // 4 + 1], size // 2) / 2
        coded = torch.fft.rfft(_mu_law(narrow * _amplitude(between(-45, -24)))) * 2
        wide = torch.fft.irfft(spectrum, size) * _amplitude(between(-40, -22))
        return torch.where(phone, torch.fft.irfft(coded, size), wide)[:, :samples]


def change_length(wave: Tensor, samples: int) -> Tensor:
    """Play faster or slower. Pitch and formants move too, which makes a new voice."""
    return torch.fft.irfft(torch.fft.rfft(wave), samples)


def raise_pitch(sped_up: Tensor, factor: float, effort: float) -> Tensor:
    """Move back the formants of (1, samples) that play `factor` times too fast.

    `effort` tilts the spectrum upwards, as shouting does.
    """
    size, window = 512, torch.hann_window(512)
    spectrum = torch.stft(sped_up[0], size, size // 4, window=window, return_complex=True).T
    level = peaks = (spectrum.abs() + 1e-4 * sped_up.std()).log()
    coarse = torch.fft.fftfreq(size, 1 / size).abs() < 26  # samples: under any pitch period
    for _ in range(4):  # the envelope comes to rest on the harmonics
        envelope = torch.fft.rfft(torch.fft.irfft(peaks) * coarse).real
        peaks = torch.maximum(level, envelope)
    bins = torch.arange(level.shape[1])
    wanted = envelope[:, (bins * factor).round().long().clamp(max=len(bins) - 1)]
    tilt = effort * ((bins * RATE / size).clamp(200, 2000) / 200).log()
    spectrum = spectrum * ((wanted - envelope).clamp(-4, 4) + tilt).exp()
    return torch.istft(spectrum.T, size, size // 4, window=window, length=sped_up.shape[1])[None]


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
    seconds = torch.arange(_ROOM_SAMPLES) / RATE
    decay_s = 0.1 + 0.7 * torch.rand(_ROOMS, 1, generator=generator)
    rooms = torch.randn(_ROOMS, _ROOM_SAMPLES, generator=generator) * 1e-3 ** (seconds / decay_s)
    for index, response in enumerate(measured * (_ROOMS // 8 // max(1, len(measured)))):
        tail = response[int(response.abs().argmax()) :][:_ROOM_SAMPLES]
        rooms[index] = functional.pad(tail, (0, _ROOM_SAMPLES - len(tail)))
    rooms[:, : RATE // 400] = 0
    return rooms / rooms.norm(dim=1, keepdim=True)
