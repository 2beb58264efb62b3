"""Load shedding: as turns run late, words give way first, then partials, then new calls."""

import asyncio
import math
import time

# The usual delay of a turn, past which each gives way. One transcript holds a core for long.
_WORDS_S, _PARTIALS_S, _CALLS_S = 0.05, 0.1, 0.25
_WAIT_FOR_WORDS_S = 0.1  # for a free core
_LATE_FOR_WORDS_S = 0.6  # behind the same call's last transcript
_DELAY_MEMORY_S = 2.0


class LoadShedder:
    def __init__(self, cores: int) -> None:
        # Recordings, chats and partials share what is left once live turns have half the threads.
        self.background = asyncio.Semaphore(max(1, cores // 2))
        self.transcribers = asyncio.Semaphore(max(1, cores - 1))  # one is left for voices
        self._next_in_line = asyncio.Lock()
        self._delay_s, self._delay_at = 0.0, 0.0

    @property
    def overloaded(self) -> bool:
        return self.usual_delay() > _CALLS_S

    @property
    def allows_partials(self) -> bool:
        return not self.background.locked() and self.usual_delay() <= _PARTIALS_S

    async def acquire_transcriber(self, arrived: float) -> bool:
        """False if the turn would be late with words, and so must go by its voice alone."""
        late = time.monotonic() - arrived > _LATE_FOR_WORDS_S
        if late or self.usual_delay() > _WORDS_S or self._next_in_line.locked():
            return False
        try:
            async with self._next_in_line, asyncio.timeout(_WAIT_FOR_WORDS_S):
                return await self.transcribers.acquire()
        except TimeoutError:
            return False

    def note_delay(self, seconds: float) -> None:
        # One call that stalls, and is far behind, must not speak for all.
        self._delay_s = 0.9 * self.usual_delay() + 0.1 * min(seconds, 2 * _CALLS_S)
        self._delay_at = time.monotonic()

    def usual_delay(self) -> float:
        """A moving average, which also fades with time."""
        return self._delay_s * math.exp((self._delay_at - time.monotonic()) / _DELAY_MEMORY_S)
