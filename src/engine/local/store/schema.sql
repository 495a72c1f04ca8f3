CREATE TABLE tenants (
    namespace TEXT PRIMARY KEY,
    prefix TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    last_seen BIGINT NOT NULL
);

-- The JSON comes last, so that reading the other columns does not page through a Package's code.
CREATE TABLE objects (
    namespace TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    expires_at BIGINT,
    archives TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (namespace, kind, name)
);
CREATE INDEX objects_by_expiry ON objects (expires_at) WHERE expires_at IS NOT NULL;

-- The last resourceVersion that was handed out.
CREATE TABLE revision (number BIGINT NOT NULL);
INSERT INTO revision VALUES (0);

-- Tenants that the operator's command removed, until the server has noticed.
CREATE TABLE removals (namespace TEXT PRIMARY KEY);
