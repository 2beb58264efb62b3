"""Load shedding: as turns run late, partials give way, and then new calls."""

import asyncio
import math
import time

# The usual delay of a turn, past which each gives way.
_PARTIALS_S, _CALLS_S = 0.1, 0.25
_DELAY_MEMORY_S = 2.0


class LoadShedder:
    def __init__(self, cores: int) -> None:
        # Recordings, chats and partials share what is left once live turns have half the threads.
        self.background = asyncio.Semaphore(max(1, cores // 2))
        self._delay_s, self._delay_at = 0.0, 0.0

    @property
    def overloaded(self) -> bool:
        return self.usual_delay() > _CALLS_S

    @property
    def allows_partials(self) -> bool:
        return not self.background.locked() and self.usual_delay() <= _PARTIALS_S

    def note_delay(self, seconds: float) -> None:
        # One call that stalls, and is far behind, must not speak for all.
        self._delay_s = 0.9 * self.usual_delay() + 0.1 * min(seconds, 2 * _CALLS_S)
        self._delay_at = time.monotonic()

    def usual_delay(self) -> float:
        """A moving average, which also fades with time."""
        return self._delay_s * math.exp((self._delay_at - time.monotonic()) / _DELAY_MEMORY_S)
