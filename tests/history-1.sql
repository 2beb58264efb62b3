-- A history of schema 1, as release 0.1.0 wrote it. Every later release must open it whole.
BEGIN TRANSACTION;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- a call's name can come again; this cannot
    call TEXT NOT NULL,
    started REAL NOT NULL,  -- Unix time
    alerts INTEGER NOT NULL DEFAULT 0,
    summary TEXT  -- null until the call has ended
);
INSERT INTO "calls" VALUES(1,'call',1.79889402037804484362e+09,0,'{"duration":32.968,"silence":7.656,"speakers":[{"speaker":"A","role":"customer","turns":4,"talk_time":13.76,"interruptions":0,"emotions":{"neutral":1.0},"opening_sentiment":-0.104,"closing_sentiment":-0.0935,"worst":{"turn":2,"start":5.152,"emotion":"neutral","sentiment":-0.1273}},{"speaker":"B","role":"agent","turns":4,"talk_time":11.552,"interruptions":0,"emotions":null,"opening_sentiment":null,"closing_sentiment":null,"worst":null}]}');
CREATE TABLE events (
    call_id INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    event TEXT NOT NULL
);
INSERT INTO "events" VALUES(1,'{"type":"call_start","v":1,"call":"call","seq":1,"rate":16000,"parties":[{"channel":0,"speaker":"A","role":"customer","scored":true},{"channel":1,"speaker":"B","role":"agent","scored":false}],"model":"default","labels":["neutral","happy","sad","angry","fearful","disgusted"]}');
INSERT INTO "events" VALUES(1,'{"type":"speech_start","v":1,"call":"call","seq":2,"channel":1,"speaker":"B","start":0.736}');
INSERT INTO "events" VALUES(1,'{"type":"turn","v":1,"call":"call","turn":1,"channel":1,"speaker":"B","role":"agent","start":0.736,"end":4.256,"emotion":null,"confidence":null,"shift":null,"sentiment":null,"text":null,"probabilities":null,"prosody":null,"attended":null,"seq":3}');
INSERT INTO "events" VALUES(1,'{"type":"speech_start","v":1,"call":"call","seq":4,"channel":0,"speaker":"A","start":5.152}');
INSERT INTO "events" VALUES(1,'{"type":"turn","v":1,"call":"call","turn":2,"channel":0,"speaker":"A","role":"customer","start":5.152,"end":8.704,"emotion":"neutral","confidence":0.6696,"shift":false,"sentiment":-0.1273,"text":null,"probabilities":{"neutral":0.6696,"happy":0.0737,"sad":0.0533,"angry":0.0571,"fearful":0.0263,"disgusted":0.12},"prosody":{"pitch_hz":115.0,"loudness":0.922},"attended":[{"turn":1,"weight":1.0}],"seq":5}');
INSERT INTO "events" VALUES(1,'{"type":"call_end","v":1,"call":"call","seq":18,"summary":{"duration":32.968,"silence":7.656,"speakers":[{"speaker":"A","role":"customer","turns":4,"talk_time":13.76,"interruptions":0,"emotions":{"neutral":1.0},"opening_sentiment":-0.104,"closing_sentiment":-0.0935,"worst":{"turn":2,"start":5.152,"emotion":"neutral","sentiment":-0.1273}},{"speaker":"B","role":"agent","turns":4,"talk_time":11.552,"interruptions":0,"emotions":null,"opening_sentiment":null,"closing_sentiment":null,"worst":null}]}}');
CREATE TABLE settings (key TEXT PRIMARY KEY, value);
CREATE INDEX calls_by_name ON calls (call);
CREATE INDEX events_by_call ON events (call_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('calls',1);
COMMIT;
PRAGMA application_id = 1701995313;
PRAGMA user_version = 1;
