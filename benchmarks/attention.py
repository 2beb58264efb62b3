"""Whether the turns that DialogueRNN attends to are the ones that its answer depends on.

    python benchmarks/attention.py test/test-final.tsv [--model NAME]

Each earlier turn is left out of a typed script in turn. The change in a customer turn's
probabilities, as a total variation distance, is averaged over the three that it attended to most,
over the others, and over the three latest, which need no model to name.
"""

import argparse
from collections import defaultdict

import numpy as np

from streamer.bundle import Bundle, load_bundle
from streamer.dialogue.cell import LONG_PAUSE_S, DialogueState, Inputs, Step, make_inputs
from streamer.training.data.texts import AGENT, read_scripts

SHOWN, FIRST_TURN = 3, 6


def play(bundle: Bundle, turns: list[tuple[str, Inputs]]) -> list[Step]:
    state, steps = DialogueState(bundle.cell), []
    for speaker, inputs in turns:
        steps.append(state.try_step(speaker, inputs))
        state.accept(speaker, steps[-1])
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts")
    parser.add_argument("--model", default="default")
    args = parser.parse_args()
    bundle, changes = load_bundle(args.model), defaultdict(list)
    for script in read_scripts(args.scripts):
        turns = []
        for each in script.sentences:
            words, scored = bundle.text_encoder.encode(each.text), each.speaker != AGENT
            turns.append((each.speaker, make_inputs(None, words, LONG_PAUSE_S, scored=scored)))
        whole = play(bundle, turns)
        without = [play(bundle, turns[:n] + turns[n + 1 :]) for n in range(len(turns))]
        for turn in (n for n in range(FIRST_TURN, len(turns)) if turns[n][0] != AGENT):
            others = np.concatenate([steps[turn - 1].probabilities for steps in without[:turn]])
            change = np.abs(others - whole[turn].probabilities).sum(1) / 2
            order = whole[turn].attention[0].argsort()
            changes["attended"].append(change[order[-SHOWN:]].mean())
            changes["others"].append(change[order[:-SHOWN]].mean())
            changes["latest"].append(change[-SHOWN:].mean())
    for kind, values in changes.items():
        print(f"{kind}: {np.mean(values):.4f}, over {len(values)} turns")


if __name__ == "__main__":
    main()
