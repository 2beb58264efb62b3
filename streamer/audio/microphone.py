"""Capture through PortAudio, at the device's own rate. Capture never waits for its reader."""

import logging
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from streamer.audio.frames import check_format
from streamer.errors import DeviceError
from streamer.inference import Floats

BUFFER_S = 30.0  # audio held for a stalled reader; past it, new audio is dropped and counted
_BLOCK_S = 0.02
_DEAD_AFTER_S = 3.0
_SEE_DEVICES = "run `erc-stream devices` to see what is connected"
_SILENT_FOR_S = 3.0  # a real microphone's noise is never exactly zero for this long
_HOST_ERROR = -9999  # PortAudio's paUnanticipatedHostError
_PERMISSION = {
    "darwin": "allow this terminal in System Settings > Privacy & Security > Microphone",
    "win32": "allow desktop apps in Settings > Privacy & security > Microphone",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    channels: int
    rate: int
    default: bool


def list_devices() -> list[Device]:
    sounddevice = _import_sounddevice()
    devices = [
        Device(
            index=found["index"],
            name=found["name"],
            channels=found["max_input_channels"],
            rate=round(found["default_samplerate"]),
            default=found["index"] == sounddevice.default.device[0],
        )
        for found in sounddevice.query_devices()
        if found["max_input_channels"]
    ]
    if not devices:
        raise DeviceError("no microphone was found: connect one, or give an audio file")
    return devices


def find_device(wanted: str | None) -> Device:
    """By index, by name, or by a part of a name that only one device has."""
    devices = list_devices()
    if wanted is None:
        return next((device for device in devices if device.default), devices[0])
    matches = [device for device in devices if wanted in (str(device.index), device.name)][:1]
    if not matches and not wanted.isdecimal():
        matches = [device for device in devices if wanted.casefold() in device.name.casefold()]
    if len(matches) > 1:  # Windows lists each device once for each of its sound interfaces
        sounddevice = _import_sounddevice()
        usual = sounddevice.query_hostapis(sounddevice.default.hostapi)["devices"]
        matches = [device for device in matches if device.index in usual] or matches
    if len(matches) != 1:
        problem = "several microphones match" if matches else "no microphone matches"
        raise DeviceError(f"{problem} {wanted!r}: {_SEE_DEVICES}")
    return matches[0]


class Microphone:
    def __init__(self, device: Device, channels: int) -> None:
        if channels > device.channels:
            raise DeviceError(f"{device.name} has {device.channels} channel(s), not {channels}")
        check_format(device.rate, channels)
        self.name, self.rate, self.channels = device.name, device.rate, channels
        self._blocks: deque[Floats | float] = deque()
        self._arrived = threading.Event()
        self._dropped_s = 0.0
        self._silent_s: float | None = 0.0  # None once there has been sound, or a warning
        self._last_block_at = time.monotonic()
        sounddevice = _import_sounddevice()
        try:
            self._stream = sounddevice.InputStream(
                device=device.index,
                samplerate=device.rate,
                channels=channels,
                dtype="float32",
                blocksize=round(_BLOCK_S * device.rate),
                callback=self._capture,
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            advice = "is another program using it?"
            if _HOST_ERROR in error.args[1:2]:
                advice = f"access may be denied; {_permission_advice()}, or close what is using it"
            raise DeviceError(f"cannot open {device.name} ({error.args[0]}): {advice}") from None

    def read(self, timeout_s: float) -> Floats | float | None:
        """The next (time, channels) block, or the seconds lost before it; None on timeout."""
        self._arrived.clear()
        if self._blocks or self._arrived.wait(timeout_s):
            block = self._blocks.popleft() if self._blocks else None
            if isinstance(block, np.ndarray):
                self._warn_if_silent(block)
            return block
        if not self._stream.active or time.monotonic() - self._last_block_at > _DEAD_AFTER_S:
            raise DeviceError(
                f"{self.name} stopped; if it was unplugged, reconnect it and start again"
            )
        return None

    def close(self) -> None:
        self._stream.close(ignore_errors=True)

    def rest(self) -> list[Floats | float]:
        """After `close`: what was captured or lost, and not yet read."""
        return [*self._blocks, *([self._dropped_s] if self._dropped_s else [])]

    def _warn_if_silent(self, block: Floats) -> None:
        """macOS gives zeros when access is denied. So does an idle virtual device: go on."""
        if self._silent_s is None or block.any():
            self._silent_s = None
            return
        self._silent_s += len(block) / self.rate
        if self._silent_s >= _SILENT_FOR_S:
            self._silent_s = None
            log.warning(
                "%r gives only zeros: it is muted or idle, or access is denied; %s",
                self.name,
                _permission_advice(),
            )

    def _capture(self, block: Floats, size: int, _: Any, status: Any) -> None:
        now, seconds = time.monotonic(), size / self.rate
        if status.input_overflow:  # the driver does not say how much, so go by the wall clock
            self._dropped_s += max(0.0, now - self._last_block_at - seconds)
        self._last_block_at = now
        if len(self._blocks) * _BLOCK_S >= BUFFER_S:
            self._dropped_s += seconds
            return
        if self._dropped_s:
            self._blocks.append(self._dropped_s)
            self._dropped_s = 0.0
        self._blocks.append(np.array(block))
        self._arrived.set()


def _permission_advice() -> str:
    return _PERMISSION.get(sys.platform, "check the system's sound and privacy settings")


def _import_sounddevice() -> ModuleType:
    try:
        import sounddevice
    except OSError:
        raise DeviceError(
            "the microphone needs PortAudio: install it "
            "(on Debian or Ubuntu, `sudo apt install libportaudio2`)"
        ) from None
    module: ModuleType = sounddevice
    return module
