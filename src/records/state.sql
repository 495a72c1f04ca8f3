-- Keys are bytes, so that both databases order them alike. The value is last, so that a listing does not read it.
CREATE TABLE state (
    namespace TEXT NOT NULL,
    key BYTEA NOT NULL,
    etag TEXT NOT NULL,
    expires_at BIGINT,
    size BIGINT NOT NULL,
    value BYTEA NOT NULL,
    PRIMARY KEY (namespace, key)
);
CREATE INDEX state_by_expiry ON state (expires_at) WHERE expires_at IS NOT NULL;

-- What each tenant's state takes of its quota, changed in the same transactions. State grows only while this row exists.
CREATE TABLE state_totals (
    namespace TEXT PRIMARY KEY,
    charged_bytes BIGINT NOT NULL
);
