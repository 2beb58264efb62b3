"""A Pipecat pipeline that hands over to a person when the caller stays upset.

Give `make_pipeline` your own transport and services, and run it as any other.
"""

from pipecat.frames.frames import TTSSpeakFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair

from streamer import Tracker
from streamer.integrations.pipecat import EmotionProcessor

UPSET = {"name": "upset", "kind": "emotion", "emotions": ["angry", "disgusted"], "seconds": 4}
tracker = Tracker("open", alerts=[UPSET])


def make_pipeline(transport, stt, llm, tts, transfer, user_params=None):
    """`transfer(summary)` is yours: with Twilio, it would redirect the call to a queue."""
    emotion = EmotionProcessor(tracker)
    user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=user_params)

    @emotion.event_handler("on_alert")
    async def hand_over(_, alert):
        if alert.rule == "upset" and alert.state == "raised":
            apology = TTSSpeakFrame("I am sorry. Let me put you through to a colleague.")
            apology.interruptible = False  # an upset caller is likely to talk over it
            await tts.queue_frame(apology)
            await transfer(await emotion.describe())

    return Pipeline(
        [transport.input(), stt, emotion, user, llm, tts, transport.output(), assistant]
    )
