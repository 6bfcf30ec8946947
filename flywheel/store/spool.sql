-- Nothing here is readable without the key: bodies are encrypted, and ids are keyed pseudonyms.
-- A row of `parcels` is a chunk: one trace's part of one request.

CREATE TABLE parcels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    state TEXT NOT NULL, -- 'waiting', 'aside', or 'stored' and kept only for late spans to join
    since REAL NOT NULL, -- when it arrived, or when its conversation was first stored
    trace TEXT NOT NULL, -- empty for a stored parcel, which holds a whole conversation
    spans INTEGER NOT NULL,
    size INTEGER NOT NULL, -- before compression
    consent INTEGER, -- 1 if a span gives it; 0 on an empty parcel that keeps out what it is linked to
    from_file INTEGER NOT NULL,
    deaths INTEGER NOT NULL DEFAULT 0, -- of workers that were storing it
    problem TEXT -- why it was set aside
);
CREATE INDEX parcels_by_state ON parcels (state, since);
CREATE INDEX parcels_by_trace ON parcels (trace, state);

CREATE TABLE bodies (parcel INTEGER PRIMARY KEY REFERENCES parcels ON DELETE CASCADE, sealed BLOB NOT NULL);

CREATE TABLE links (
    parcel INTEGER NOT NULL REFERENCES parcels ON DELETE CASCADE,
    kind TEXT NOT NULL,
    pseudonym TEXT NOT NULL,
    PRIMARY KEY (parcel, kind, pseudonym)
) WITHOUT ROWID;
CREATE INDEX links_by_pseudonym ON links (pseudonym);

-- The sender is empty for intake's own counts, and otherwise names one process that runs the SDK.
CREATE TABLE counts (
    sender TEXT NOT NULL,
    name TEXT NOT NULL,
    value INTEGER NOT NULL,
    PRIMARY KEY (sender, name)
) WITHOUT ROWID;

PRAGMA user_version = 1;
