"""The tables. A released migration is never changed: add another to the list."""

# "Otol", which marks the file as ours.
APPLICATION_ID = 0x4F746F6C
# Ids fall in blocks of 16,384: few enough blocks to list, and few enough ids to scan.
BLOCK_BITS = 14
HOUR_MS = 3_600_000

_ENTER_DETECTION = f"""
    INSERT INTO blocks VALUES (
        new.id >> {BLOCK_BITS}, new.stream, new.label, new.review,
        new.confidence, new.time_ms, new.time_ms
    ) ON CONFLICT DO UPDATE SET
        top_confidence = max(top_confidence, new.confidence),
        first_ms = coalesce(min(first_ms, new.time_ms), first_ms, new.time_ms),
        last_ms = coalesce(max(last_ms, new.time_ms), last_ms, new.time_ms);
    INSERT INTO hourly_counts
        SELECT new.time_ms / {HOUR_MS}, new.stream, new.label, new.review, 1
        WHERE new.time_ms IS NOT NULL
        ON CONFLICT DO UPDATE SET count = count + 1;
    INSERT INTO labels (label, detections) VALUES (new.label, 1)
        ON CONFLICT DO UPDATE SET detections = detections + 1;
"""
_LEAVE_DETECTION = f"""
    UPDATE hourly_counts SET count = count - 1 WHERE (hour, stream, label, review)
        = (old.time_ms / {HOUR_MS}, old.stream, old.label, old.review);
    UPDATE labels SET detections = detections - 1 WHERE label = old.label;
"""
_ENTER_CLIP = """
    UPDATE labels SET clip_bytes = clip_bytes + new.bytes,
        kept_bytes = kept_bytes + new.bytes * new.kept WHERE label = new.label;
"""
_LEAVE_CLIP = """
    UPDATE labels SET clip_bytes = clip_bytes - old.bytes,
        kept_bytes = kept_bytes - old.bytes * old.kept WHERE label = old.label;
"""

_FIRST = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE state (name TEXT PRIMARY KEY, value NOT NULL);
CREATE TABLE streams (stream TEXT PRIMARY KEY) WITHOUT ROWID;

-- `text` is the JSON that subscribers got. AUTOINCREMENT never gives a number twice.
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    stream TEXT NOT NULL,
    claims TEXT,
    text TEXT NOT NULL
);

-- Only what filters need. All the fields are in message `seq`, the latest version.
-- `label` is the person's, else the model's, else empty.
CREATE TABLE detections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    seq INTEGER NOT NULL,
    stream TEXT NOT NULL,
    label TEXT NOT NULL,
    confidence REAL NOT NULL,
    time_ms INTEGER,
    review TEXT NOT NULL DEFAULT 'unreviewed',
    reviewed_ms INTEGER
);
CREATE INDEX detections_by_block
    ON detections (id >> {BLOCK_BITS}, stream, label, review, confidence, time_ms);
CREATE INDEX detections_by_time
    ON detections (time_ms, stream, label, review, confidence) WHERE time_ms IS NOT NULL;

-- Summaries, kept by the triggers below. The bounds in `blocks` only ever widen.
CREATE TABLE blocks (
    block INTEGER, stream TEXT, label TEXT, review TEXT,
    top_confidence REAL NOT NULL, first_ms INTEGER, last_ms INTEGER,
    PRIMARY KEY (block, stream, label, review)
) WITHOUT ROWID;
CREATE TABLE hourly_counts (
    hour INTEGER, stream TEXT, label TEXT, review TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (hour, stream, label, review)
) WITHOUT ROWID;
CREATE TABLE labels (
    label TEXT PRIMARY KEY,
    detections INTEGER NOT NULL,
    clip_bytes INTEGER NOT NULL DEFAULT 0,
    kept_bytes INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TRIGGER detection_added AFTER INSERT ON detections BEGIN {_ENTER_DETECTION} END;
CREATE TRIGGER detection_removed AFTER DELETE ON detections BEGIN {_LEAVE_DETECTION} END;
CREATE TRIGGER detection_changed AFTER UPDATE ON detections BEGIN
    {_LEAVE_DETECTION} {_ENTER_DETECTION}
    UPDATE clips SET label = new.label WHERE id = new.id AND label != new.label;
END;

-- `id` is the detection's. The audio lies apart, so that changing a flag does not rewrite it.
CREATE TABLE clips (
    id INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    label TEXT NOT NULL,
    start_s REAL NOT NULL,
    start_ms INTEGER,
    end_ms INTEGER,
    bytes INTEGER NOT NULL,
    kept INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX removable_clips ON clips (label) WHERE NOT kept;
CREATE TABLE clip_audio (id INTEGER PRIMARY KEY, audio BLOB NOT NULL);
CREATE TRIGGER clip_added AFTER INSERT ON clips BEGIN {_ENTER_CLIP} END;
CREATE TRIGGER clip_changed AFTER UPDATE ON clips BEGIN {_LEAVE_CLIP} {_ENTER_CLIP} END;
CREATE TRIGGER clip_removed AFTER DELETE ON clips BEGIN
    {_LEAVE_CLIP} DELETE FROM clip_audio WHERE id = old.id;
END;

CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stream TEXT NOT NULL,
    path TEXT NOT NULL UNIQUE,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL,
    start_s REAL NOT NULL,
    rate_hz INTEGER NOT NULL,
    first_channel INTEGER NOT NULL,
    channel_count INTEGER NOT NULL,
    bytes INTEGER NOT NULL DEFAULT 0,
    finished INTEGER NOT NULL DEFAULT 0,
    kept INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX unfinished_recordings ON recordings (id) WHERE NOT finished;
CREATE TABLE kept_periods (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stream TEXT,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL,
    note TEXT NOT NULL
);

-- `take` is a replay's fingerprint, or random. `fields` is JSON.
CREATE TABLE effort (
    id INTEGER PRIMARY KEY, take TEXT NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL,
    stream TEXT NOT NULL, start_ms INTEGER, end_ms INTEGER, fields TEXT NOT NULL,
    UNIQUE (take, start_s)
);
CREATE TABLE levels (
    id INTEGER PRIMARY KEY, take TEXT NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL,
    stream TEXT NOT NULL, start_ms INTEGER, end_ms INTEGER, fields TEXT NOT NULL,
    UNIQUE (take, start_s)
);
CREATE INDEX levels_by_time ON levels (start_ms, end_ms, stream);

-- A file's events are listed only until all of it is stored.
CREATE TABLE replayed_files (fingerprint TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE replayed_events (
    fingerprint TEXT, event TEXT, id INTEGER NOT NULL, final INTEGER NOT NULL,
    PRIMARY KEY (fingerprint, event)
) WITHOUT ROWID;
"""

# A message with a number that is not finite is not JSON to SQLite, and must not stop the store.
_BOXES_OF_CLIPS = """
    INSERT OR REPLACE INTO boxes SELECT id,
        json_extract(text, '$.low_hz'), json_extract(text, '$.high_hz'),
        json_extract(text, '$.peak_hz'),
        json_extract(text, '$.end_s') - json_extract(text, '$.start_s')
    FROM clips CROSS JOIN detections USING (id) CROSS JOIN messages USING (seq)
    WHERE json_valid(text)"""

_SECOND = f"""
-- The band and length of each detection that has a clip, to narrow a search by likeness.
CREATE TABLE boxes (id INTEGER PRIMARY KEY, low_hz REAL, high_hz REAL, peak_hz REAL, length_s REAL);
{_BOXES_OF_CLIPS};
CREATE TRIGGER box_added AFTER INSERT ON clips BEGIN {_BOXES_OF_CLIPS} AND clips.id = new.id; END;
CREATE TRIGGER box_removed AFTER DELETE ON clips BEGIN DELETE FROM boxes WHERE id = old.id; END;
"""

_THIRD = """
-- Each part of a file that lies in one run. `key` is the `take` of its effort and levels.
-- `replayed_files` goes on listing the files that were stored before there were runs.
CREATE TABLE pieces (
    key TEXT NOT NULL, start_s REAL NOT NULL, fingerprint TEXT NOT NULL, stream TEXT NOT NULL,
    file TEXT NOT NULL, name TEXT NOT NULL, file_s REAL, time TEXT, calibration TEXT,
    is_whole INTEGER NOT NULL, UNIQUE (key, start_s)
);
CREATE INDEX pieces_by_name ON pieces (fingerprint, name);
CREATE INDEX pieces_by_time ON pieces (fingerprint, time);
CREATE INDEX unzoned_pieces ON pieces (stream) WHERE time NOT GLOB '*Z';

-- A detection's box for each piece that it touches, in that file's seconds. `piece_s` is where
-- the piece starts, or -1 for a file that was stored as a whole.
CREATE TABLE sounds (
    key TEXT, channel INTEGER, start_s REAL, end_s REAL NOT NULL,
    low_hz REAL NOT NULL, high_hz REAL NOT NULL, id INTEGER, piece_s REAL,
    context TEXT NOT NULL, token TEXT NOT NULL, final INTEGER NOT NULL,
    PRIMARY KEY (key, channel, start_s, id, piece_s)
) WITHOUT ROWID;
CREATE INDEX sounds_by_id ON sounds (id);

-- A finished file's sounds are known only by its path, so not where that was stored in two ways.
CREATE TEMP TABLE paths (stream, file, key, PRIMARY KEY (stream, file));
INSERT INTO paths SELECT stream, json_extract(fields, '$.file') file, take FROM effort
    WHERE file IS NOT NULL GROUP BY stream, file HAVING count(DISTINCT take) = 1;
INSERT OR IGNORE INTO sounds SELECT key, json_extract(text, '$.channel'),
    json_extract(text, '$.start_s'), json_extract(text, '$.end_s'),
    json_extract(text, '$.low_hz'), json_extract(text, '$.high_hz'), id, -1, '', '', final
FROM (
    SELECT fingerprint key, id, final FROM replayed_events
    UNION ALL
    SELECT key, id, 1 FROM detections d CROSS JOIN messages USING (seq) CROSS JOIN paths p
    WHERE +d.stream IN (SELECT stream FROM paths) AND p.stream = d.stream
    AND p.file = iif(json_valid(text), json_extract(text, '$.file'), NULL)
    AND key IN replayed_files
) JOIN detections USING (id) JOIN messages USING (seq) WHERE json_valid(text);
DROP TABLE paths;
DROP TABLE replayed_events;
"""

# A store's version is the number of these that it has had.
MIGRATIONS = [_FIRST, _SECOND, _THIRD]
