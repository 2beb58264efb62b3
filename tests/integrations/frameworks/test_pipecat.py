"""The example's pipeline, run by Pipecat. Only the transport and the paid services are scripted."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from callers import CALM, frames, load_example, utterances
from pipecat.frames.frames import (
    EndFrame,
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    InterruptionFrame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TranscriptionFrame,
    TTSSpeakFrame,
)
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.processors.filters.identity_filter import IdentityFilter
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.settings import STTSettings
from pipecat.services.stt_service import STTService
from pipecat.tests.utils import run_test
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner
from stores import until
from support import RATE, turns

from streamer.integrations.pipecat import EmotionProcessor

REPLY = "Tell me more."


class ScriptedSTT(STTService):
    def __init__(self, said):
        super().__init__(settings=STTSettings(model=None, language=None), ttfs_p99_latency=0.01)
        self.said, self.heard = [*said], 0

    async def run_stt(self, audio):
        if not self.heard:
            yield InterimTranscriptionFrame("Well", "caller", "")
        self.heard += len(audio)
        if self.heard == len(self.said[0][0]):
            (_, text), self.heard = self.said.pop(0), 0
            yield TranscriptionFrame(text, "caller", "", finalized=True)


class ScriptedLLM(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        reply = LLMFullResponseStartFrame(), LLMTextFrame(REPLY), LLMFullResponseEndFrame()
        for each in reply if isinstance(frame, LLMContextFrame) else [frame]:
            await self.push_frame(each, direction)


def count_of(kind, frames):
    return sum(isinstance(frame, kind) for frame in frames)


@asynccontextmanager
async def running(said):
    run = SimpleNamespace(events=[], scored=[], spoken=[], transfers=[])

    async def transfer(summary):
        run.transfers.append(summary)

    transport, tts = SimpleNamespace(input=IdentityFilter, output=IdentityFilter), IdentityFilter()
    stop = SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.01)
    params = LLMUserAggregatorParams(user_turn_strategies=UserTurnStrategies(stop=[stop]))
    pipeline = load_example("pipecat_handover").make_pipeline(
        transport, ScriptedSTT(said), ScriptedLLM(), tts, transfer, params
    )
    emotion = next(each for each in pipeline.processors if isinstance(each, EmotionProcessor))
    emotion.add_event_handler("on_event", lambda _, event: run.events.append(event))
    emotion.add_event_handler("on_turn", lambda _, turn: run.scored.append(turn))
    tts.add_event_handler("on_before_process_frame", lambda _, frame: run.spoken.append(frame))
    run.worker = PipelineWorker(pipeline, enable_rtvi=False, cancel_on_idle_timeout=False)
    await (runner := WorkerRunner(handle_sigint=False)).add_workers(run.worker)
    task = asyncio.create_task(runner.run())
    try:
        for count, (audio, _) in enumerate(said, 1):
            first, *rest = (InputAudioRawFrame(each, RATE, 1) for each in frames(audio))
            await run.worker.queue_frame(first)  # its interim transcript interrupts the agent
            await until(lambda n=count: count_of(InterruptionFrame, run.spoken) == n)
            await run.worker.queue_frames(rest)
            await until(lambda n=count: sum(t.role == "agent" for t in turns(run.events)) >= n)
        yield run
        await asyncio.wait_for(task, 30)
    finally:
        await run.worker.cancel()


@pytest.mark.parametrize("upset", [True, False])
async def test_the_agent_hands_over_only_if_the_caller_stays_upset(data, upset):
    async with running(said := utterances(data, upset)) as run:
        await run.worker.queue_frame(EndFrame())
    assert [(turn.text, turn.inputs) for turn in run.scored] == [
        (text, ["voice", "words"]) for _, text in said
    ]
    assert {turn.emotion for turn in turns(run.events) if turn.role == "agent"} == {None}
    assert [" angry" in summary for summary in run.transfers] == [True] * upset
    assert count_of(TTSSpeakFrame, run.spoken) == upset
    assert (run.events[0].type, run.events[-1].type) == ("call_start", "call_end")


async def test_a_hang_up_still_ends_the_call(data):
    async with running(utterances(data, upset=False)[:1]) as run:
        await run.worker.cancel()
    assert run.events[-1].summary.speakers[0].turns == 1


async def test_every_frame_passes_unchanged(tracker):
    sent = [InputAudioRawFrame(bytes(640), RATE, 1), TranscriptionFrame(CALM[0], "caller", "")]
    down, up = await run_test(EmotionProcessor(tracker), frames_to_send=sent, start_timeout=30)
    assert (down, up) == (sent, [])
