"""How long history takes to answer each filter, with many stored calls.

    python benchmarks/history.py FILE.db [--calls 100000]

The file is made if it is missing: a year of calls in 12 queues, each with 40 turns from the
training dialogues. Only its searchable parts are written, since no search reads the turns' events.
"""

import argparse
import csv
import random
import statistics
import time
from pathlib import Path

import msgspec

from streamer.events import CallStart, Summary, to_json
from streamer.storage.history import History
from streamer.storage.index import searchable
from streamer.storage.search import Search
from streamer.storage.trends import choices, trends

DIALOGUES = Path(__file__).parents[1] / "models" / "dialogues"
YEAR_S = 365 * 86_400
LAST_WEEK = time.strftime("%Y-%m-%d", time.localtime(time.time() - 7 * 86_400))
FILTERS = [
    {},
    {"from": LAST_WEEK},
    {"queue": "QUEUE 3"},
    {"agent": "Agent 77"},
    {"containing": "no such call"},
    {"alert": "open"},
    {"rule": "Rule 1", "alert": "false"},
    {"said": "Refund"},
    {"said": "the"},
    {"said": "thank you"},
    {"said": "I want to speak to a manager"},
    {"said": "I have to", "alert": "open", "queue": "queue 3"},
]


def fill(history: History, calls: int) -> None:
    lines = []
    for path in sorted(DIALOGUES.glob("[cs]*.tsv")):
        with path.open(encoding="utf-8") as file:
            rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            lines += [searchable(max(row, key=len)) for row in rows if row]
    chance, summary = random.Random(0), msgspec.json.encode(Summary(300, 20, [])).decode()
    with history.database.transaction() as db:
        for n in range(1, calls + 1):
            call, started = f"ca{chance.getrandbits(128):x}", time.time() - YEAR_S * (1 - n / calls)
            queue, agent = f"queue {chance.randrange(12)}", f"agent {chance.randrange(300)}"
            alerts = chance.choice([0, 0, 0, 0, 0, 1, 2])
            scores = [chance.uniform(-1, 1) for _ in range(3)]
            db.execute(
                f"INSERT INTO calls VALUES ({'?,' * 13} 0)",
                (n, call, started, alerts, summary, call, queue, queue, agent, agent, *scores),
            )
            start = CallStart(call=call, seq=1, rate=8000, parties=[], model="m", labels=[])
            db.execute("INSERT INTO events VALUES (?, ?)", (n, to_json(start)))
            said = " ".join(chance.choices(lines, k=40))
            db.execute("INSERT INTO words (rowid, said) VALUES (?, ?)", (n, said))
            for seq in range(alerts):
                row = f"rule {chance.randrange(4)}", chance.choice([None, "real", "false"])
                db.execute(
                    "INSERT INTO alerts VALUES (?, ?, ?, ?, ?, '[]')", (n, seq, started, *row)
                )


def median_ms(function, *arguments) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--calls", type=int, default=100_000)
    args = parser.parse_args()
    is_new = not args.file.exists()
    history = History(args.file, create=True)
    if is_new:
        fill(history, args.calls)
    print("matches  newest   worst  trends  (ms)")
    for filters in FILTERS:
        newest, worst = Search.parse(filters), Search.parse(filters | {"sort": "worst"})
        times = [median_ms(history.calls, search, None, 100) for search in (newest, worst)]
        times.append(median_ms(trends, history.database, newest))
        print(f"{len(history.find(newest)):7}", *(f"{ms:7.0f}" for ms in times), filters)
    print(f"choices: {median_ms(choices, history.database):.0f} ms")


if __name__ == "__main__":
    main()
