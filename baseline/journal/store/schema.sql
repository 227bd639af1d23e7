-- One row. seq numbers all that is written, and identity tells this file from one that takes its place.
CREATE TABLE totals (
	recipe         INTEGER NOT NULL,
	identity       INTEGER NOT NULL DEFAULT (random()),
	seq            INTEGER NOT NULL DEFAULT 0,
	sightings      INTEGER NOT NULL DEFAULT 0,
	servers        INTEGER NOT NULL DEFAULT 0,
	offers         INTEGER NOT NULL DEFAULT 0,
	text_bytes     INTEGER NOT NULL DEFAULT 0,
	use_bytes      INTEGER NOT NULL DEFAULT 0,
	texts_refused  INTEGER NOT NULL DEFAULT 0,
	lists_evicted  INTEGER NOT NULL DEFAULT 0,
	clients_folded INTEGER NOT NULL DEFAULT 0,
	offers_evicted INTEGER NOT NULL DEFAULT 0
);

-- revision is the seq of the last change to a server's records, and tail counts those written since its checkpoint.
-- hidden_name is set if the name looks as if it holds a key, and is what a tap would make of it on the wire.
CREATE TABLE servers (
	id         INTEGER PRIMARY KEY,
	name       TEXT NOT NULL UNIQUE,
	revision   INTEGER NOT NULL DEFAULT 0,
	tail       INTEGER NOT NULL DEFAULT 0,
	text_bytes INTEGER NOT NULL DEFAULT 0,
	hidden_name TEXT
);
CREATE INDEX servers_by_revision ON servers (revision);
CREATE INDEX servers_by_hidden_name ON servers (hidden_name) WHERE hidden_name IS NOT NULL;

-- Columns named record, records or entries are packed as codec.go describes, and times are Unix microseconds.
-- owner is set for a finding until it has been reported.
CREATE TABLE records (
	seq    INTEGER PRIMARY KEY,
	server INTEGER NOT NULL,
	key    TEXT NOT NULL,
	owner  TEXT,
	record BLOB NOT NULL,
	UNIQUE (server, key)
);
CREATE INDEX records_in_order ON records (server);
CREATE INDEX records_unreported ON records (owner) WHERE owner IS NOT NULL;

-- A checkpoint stands for a server's records up to seq when it is loaded. It can be made again from them.
CREATE TABLE checkpoints (
	server  INTEGER PRIMARY KEY,
	seq     INTEGER NOT NULL,
	records BLOB NOT NULL
);

CREATE TABLE texts (
	pin    TEXT NOT NULL,
	server INTEGER NOT NULL,
	zstd   BLOB NOT NULL,
	UNIQUE (pin, server)
);

-- What a session was served. A notice of a change has no list.
CREATE TABLE offers (
	server         INTEGER NOT NULL,
	session_id     TEXT NOT NULL,
	kind           TEXT NOT NULL,
	list           INTEGER NOT NULL,
	seq            INTEGER NOT NULL,
	deploy_version TEXT NOT NULL,
	PRIMARY KEY (server, session_id, kind, list)
) WITHOUT ROWID;

-- The tables below are as they were in version 1.

-- A row is one person's decision on any number of a server's definitions.
CREATE TABLE IF NOT EXISTS decisions (
	seq        INTEGER PRIMARY KEY,
	server     TEXT NOT NULL,
	decided_at INTEGER NOT NULL,
	decided_by TEXT NOT NULL,
	outcome    TEXT NOT NULL,
	reason     TEXT NOT NULL,
	entries    BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS decisions_by_server ON decisions (server, decided_at);

-- Definitions that were served or called together, so that a repeated listing updates one row of uses.
CREATE TABLE IF NOT EXISTS lists (
	id      INTEGER PRIMARY KEY,
	server  TEXT NOT NULL,
	digest  BLOB NOT NULL,
	entries BLOB NOT NULL,
	UNIQUE (server, digest)
);

CREATE TABLE IF NOT EXISTS uses (
	list        INTEGER NOT NULL,
	client_name TEXT NOT NULL,
	client_host TEXT NOT NULL,
	session_id  TEXT NOT NULL,
	first_at    INTEGER NOT NULL,
	last_at     INTEGER NOT NULL,
	served      INTEGER NOT NULL,
	called      INTEGER NOT NULL,
	PRIMARY KEY (list, client_name, client_host)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS blobs (
	name  TEXT PRIMARY KEY,
	value BLOB
);
