-- One row. A cursor is a value of seq, which numbers sightings and decisions in the order written.
CREATE TABLE totals (
	recipe         INTEGER NOT NULL,
	seq            INTEGER NOT NULL DEFAULT 0,
	sightings      INTEGER NOT NULL DEFAULT 0,
	text_bytes     INTEGER NOT NULL DEFAULT 0,
	use_bytes      INTEGER NOT NULL DEFAULT 0,
	texts_refused  INTEGER NOT NULL DEFAULT 0,
	lists_evicted  INTEGER NOT NULL DEFAULT 0,
	clients_folded INTEGER NOT NULL DEFAULT 0
);

-- Columns named record or entries are packed as codec.go describes, and times are Unix microseconds.
CREATE TABLE sightings (
	seq    INTEGER PRIMARY KEY,
	server TEXT NOT NULL,
	id     TEXT NOT NULL,
	record BLOB NOT NULL,
	UNIQUE (server, id)
);

-- A row is one person's decision on any number of a server's definitions.
CREATE TABLE decisions (
	seq        INTEGER PRIMARY KEY,
	server     TEXT NOT NULL,
	decided_at INTEGER NOT NULL,
	decided_by TEXT NOT NULL,
	outcome    TEXT NOT NULL,
	reason     TEXT NOT NULL,
	entries    BLOB NOT NULL
);
CREATE INDEX decisions_by_server ON decisions (server, decided_at);

CREATE TABLE findings (
	seq      INTEGER PRIMARY KEY,
	server   TEXT NOT NULL,
	id       TEXT NOT NULL,
	reported INTEGER NOT NULL,
	record   BLOB NOT NULL,
	UNIQUE (server, id)
);
CREATE INDEX unreported ON findings (seq) WHERE NOT reported;

CREATE TABLE listed (
	server  TEXT NOT NULL,
	kind    TEXT NOT NULL,
	entries BLOB NOT NULL,
	PRIMARY KEY (server, kind)
);

CREATE TABLE texts (
	pin  TEXT PRIMARY KEY,
	zstd BLOB NOT NULL
);

-- The bytes of the texts that each server was the first to bring.
CREATE TABLE text_shares (
	server TEXT PRIMARY KEY,
	bytes  INTEGER NOT NULL
);

-- Definitions that were served or called together, so that a repeated listing updates one row of uses.
CREATE TABLE lists (
	id      INTEGER PRIMARY KEY,
	server  TEXT NOT NULL,
	digest  BLOB NOT NULL,
	entries BLOB NOT NULL,
	UNIQUE (server, digest)
);

CREATE TABLE uses (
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

CREATE TABLE blobs (
	name  TEXT PRIMARY KEY,
	value BLOB
);
