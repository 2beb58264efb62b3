"""The example's agent in a real session. Only the room and the paid services are scripted."""

import asyncio

import pytest
from callers import frames, load_example, utterances
from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, AgentSession, io, llm, stt
from stores import until
from support import RATE, turns

from streamer import StreamerError
from streamer.integrations.livekit import EmotionMonitor

Kind = stt.SpeechEventType


class Line(io.AudioInput):
    def __init__(self):
        super().__init__(label="line")
        self.frames = asyncio.Queue()

    async def __anext__(self):
        frame = await self.frames.get()
        return rtc.AudioFrame(frame, RATE, 1, len(frame) // 2)


class ScriptedSTT(stt.STT):
    def __init__(self, said):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        self.said = [*said]

    async def _recognize_impl(self, *_, **__):
        raise NotImplementedError

    def stream(self, *, conn_options, **_):
        return Recognition(stt=self, conn_options=conn_options)


class Recognition(stt.RecognizeStream):
    async def _run(self):
        said, heard = self._stt.said, 0
        async for frame in self._input_ch:
            heard += 2 * getattr(frame, "samples_per_channel", 0)
            if said and heard == len(said[0][0]):
                (_, text), heard = said.pop(0), 0
                for kind, words in (
                    (Kind.START_OF_SPEECH, ""),
                    (Kind.INTERIM_TRANSCRIPT, text[:5]),
                    (Kind.FINAL_TRANSCRIPT, text),
                    (Kind.END_OF_SPEECH, ""),
                ):
                    alternatives = [stt.SpeechData("en", words)]
                    self._event_ch.send_nowait(stt.SpeechEvent(kind, alternatives=alternatives))


class ScriptedLLM(llm.LLM):
    def __init__(self):
        super().__init__()
        self.prompts = []

    def chat(self, *, chat_ctx, **_):
        self.prompts.append([message.text_content for message in chat_ctx.messages()])
        return Reply(self, chat_ctx=chat_ctx, tools=[], conn_options=DEFAULT_API_CONNECT_OPTIONS)


class Reply(llm.LLMStream):
    async def _run(self):
        delta = llm.ChoiceDelta(role="assistant", content="Tell me more.")
        self._event_ch.send_nowait(llm.ChatChunk(id="reply", delta=delta))


def make_session(said):
    handling = {
        "turn_detection": "stt",
        "endpointing": {"min_delay": 0.01},
        "interruption": {"mode": "vad"},
        "preemptive_generation": {"enabled": False},
    }
    return AgentSession(
        stt=ScriptedSTT(said),
        llm=ScriptedLLM(),
        vad=None,
        turn_handling=handling,
        aec_warmup_duration=None,
    )


@pytest.mark.parametrize("upset", [True, False])
async def test_the_agent_hands_over_only_if_the_caller_stays_upset(data, upset):
    said, events, scored, transfers = utterances(data, upset), [], [], []

    async def transfer():
        transfers.append(len(scored))

    session, agent = make_session(said), load_example("livekit_handover").Support(transfer)
    session.input.audio = line = Line()
    async with session:
        await session.start(agent, record=False)
        await until(lambda: hasattr(agent, "emotion"))
        agent.emotion.on("event", events.append)
        agent.emotion.on("turn", scored.append)
        for count, (audio, _) in enumerate(said, 1):
            for frame in frames(audio):
                line.frames.put_nowait(frame)
            await until(lambda n=count: sum(t.role == "agent" for t in turns(events)) == n)
            if "colleague" in turns(events)[-1].text:
                await until(lambda: transfers)
                break
    await until(lambda: events[-1].type == "call_end")
    assert [(turn.text, turn.inputs) for turn in scored] == [
        (text, ["voice", "words"]) for _, text in said[:count]
    ]
    assert [turns_before > 4 for turns_before in transfers] == [True] * upset
    assert {turn.emotion for turn in turns(events) if turn.role == "agent"} == {None}
    assert any(line.startswith("The customer") for line in session.llm.prompts[0])


async def test_a_session_with_no_audio_is_refused(tracker):
    with pytest.raises(StreamerError, match=r"after session\.start"):
        EmotionMonitor(make_session([]), tracker)
