"""A Pipecat processor that scores the caller's voice with the pipeline's own transcripts."""

from collections.abc import Mapping

from pipecat.frames.frames import (
    EndFrame,
    Frame,
    InputAudioRawFrame,
    LLMContextAssistantTurnFrame,
    TranscriptionFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from streamer.events import Alert, Event, Turn
from streamer.integrations.listener import CALLER, Listener
from streamer.tracker import Tracker


class EmotionProcessor(FrameProcessor):
    """It goes between the STT service and the user aggregator, and passes every frame on at once.

    Handlers take the processor and an event: `on_turn` for the caller's turns, `on_alert`, and
    `on_event` for all.
    """

    def __init__(
        self,
        tracker: Tracker,
        *,
        call: str | None = None,
        metadata: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> None:
        # With a queue of its own, it would be one more place where an interruption drops frames.
        super().__init__(name=name, enable_direct_mode=True)
        self._listener = Listener(tracker, call, metadata, self._publish)
        for handler in ("on_event", "on_turn", "on_alert"):
            self._register_event_handler(handler)

    async def describe(self) -> str:
        """One line on how the caller sounds, up to their latest transcript."""
        return await self._listener.describe()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            self._listener.hear(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, TranscriptionFrame):
            self._listener.caller_said(frame.text)
        elif isinstance(frame, LLMContextAssistantTurnFrame):
            self._listener.agent_said(frame.text)
        elif isinstance(frame, EndFrame):
            await self._listener.end()
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await self._listener.end()  # a hang-up usually cancels the pipeline, with no EndFrame
        await super().cleanup()  # type: ignore[no-untyped-call]

    async def _publish(self, event: Event) -> None:
        await self._call_event_handler("on_event", event)
        if isinstance(event, Turn) and event.role == CALLER:
            await self._call_event_handler("on_turn", event)
        elif isinstance(event, Alert):
            await self._call_event_handler("on_alert", event)
