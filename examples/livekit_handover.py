"""A LiveKit agent that hears how the caller sounds, and hands over when they stay upset.

In your entry point, with your own models in the session:

    agent = Support(lambda: ctx.transfer_sip_participant(caller, "tel:+15555550100"))
    await session.start(agent, room=ctx.room)
"""

from livekit.agents import Agent, StopResponse

from streamer import Tracker
from streamer.integrations.livekit import EmotionMonitor

UPSET = {"name": "upset", "kind": "emotion", "emotions": ["angry", "disgusted"], "seconds": 4}
tracker = Tracker("open", alerts=[UPSET])


class Support(Agent):
    def __init__(self, transfer):
        super().__init__(instructions="You answer the phone for a heating company.")
        self.transfer, self.upset = transfer, False

    async def on_enter(self):
        self.emotion = EmotionMonitor(self.session, tracker)
        self.emotion.on("alert", self.note)

    def note(self, alert):
        if alert.rule == "upset":
            self.upset = alert.state == "raised"

    async def on_user_turn_completed(self, turn_ctx, new_message):
        mood = await self.emotion.describe()  # by now, this turn's alerts have come too
        if self.upset:
            await self.session.say("I am sorry. Let me put you through to a colleague.")
            await self.transfer()
            raise StopResponse
        turn_ctx.add_message(role="system", content=mood)
