"""A monitor for LiveKit Agents that scores the caller's voice with the session's transcripts."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal

from livekit import rtc
from livekit.agents import (
    AgentSession,
    ChatMessage,
    CloseEvent,
    ConversationItemAddedEvent,
    UserInputTranscribedEvent,
    io,
)

from streamer.errors import InputError
from streamer.events import Alert, Event, Turn
from streamer.integrations.listener import CALLER, Listener
from streamer.tracker import Tracker


class _Tap(io.AudioInput):
    def __init__(self, source: io.AudioInput, listener: Listener) -> None:
        super().__init__(label="erc-stream", source=source)
        self._listener = listener

    async def __anext__(self) -> rtc.AudioFrame:
        frame = await super().__anext__()
        self._listener.hear(frame.data, frame.sample_rate, frame.num_channels)
        return frame


class EmotionMonitor(rtc.EventEmitter[Literal["event", "turn", "alert"]]):
    """Make it after `session.start`. It follows the session from agent to agent, until it closes.

    It emits `turn` for the caller's turns, `alert`, and `event` for all.
    """

    def __init__(
        self,
        session: AgentSession[Any],
        tracker: Tracker,
        *,
        call: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        if session.input.audio is None:
            raise InputError("the session has no audio input; make the monitor after session.start")
        self._listener = Listener(tracker, call, metadata, self._publish)
        self._closing: asyncio.Task[None] | None = None
        session.input.audio = _Tap(session.input.audio, self._listener)
        session.on("user_input_transcribed", self._on_transcript)
        session.on("conversation_item_added", self._on_item)
        session.on("close", self._on_close)

    async def describe(self) -> str:
        """One line on how the caller sounds, up to their latest transcript."""
        return await self._listener.describe()

    async def aclose(self) -> None:
        """Stop, and wait for the last events. As a shutdown callback, it keeps `call_end` safe."""
        await self._listener.end()

    def _on_transcript(self, event: UserInputTranscribedEvent) -> None:
        if event.is_final:
            self._listener.caller_said(event.transcript)

    def _on_item(self, event: ConversationItemAddedEvent) -> None:
        if isinstance(event.item, ChatMessage) and event.item.role == "assistant":
            self._listener.agent_said(event.item.text_content or "")

    def _on_close(self, _: CloseEvent) -> None:
        self._closing = asyncio.create_task(self.aclose())

    async def _publish(self, event: Event) -> None:
        self.emit("event", event)
        if isinstance(event, Turn) and event.role == CALLER:
            self.emit("turn", event)
        elif isinstance(event, Alert):
            self.emit("alert", event)
