"""Errors whose message is meant for the user: one line that names the cause."""


class StreamerError(Exception):
    """The base of every error that erc-stream raises on purpose."""


class AudioError(StreamerError):
    """Audio that cannot be read, or whose format is outside the limits."""


class DeviceError(StreamerError):
    """A microphone that is missing, or that failed."""


class BundleError(StreamerError):
    """A model bundle that is missing, damaged or does not match its files."""


class InputError(StreamerError):
    """A setting, recipe, manifest or row of scores that is not valid."""


class RuleError(InputError):
    """An alert rule that is not valid."""


class HistoryError(StreamerError):
    """A history file that cannot be opened or written."""


class NetworkError(StreamerError):
    """A port that cannot be opened, or a server that cannot be reached."""
