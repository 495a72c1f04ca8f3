-- What each function used in each hour, and the same summed by day and by month. A tenant's deletion sets closed_at, so
-- that a later tenant of that namespace does not see the row.
CREATE TABLE usage_counts (
    period TEXT NOT NULL,
    starts_at BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    function_name TEXT NOT NULL,
    closed_at BIGINT NOT NULL DEFAULT 0,
    calls BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    call_micros BIGINT NOT NULL,
    mb_millis BIGINT NOT NULL,
    bytes_sent BIGINT NOT NULL,
    build_micros BIGINT NOT NULL,
    PRIMARY KEY (period, starts_at, namespace, function_name, closed_at)
);
CREATE INDEX usage_by_tenant ON usage_counts (namespace, period, starts_at);

-- The last batch of counts that each run of a server has stored, so that none is stored twice.
CREATE TABLE usage_writers (
    id TEXT PRIMARY KEY,
    batch BIGINT NOT NULL,
    written_at BIGINT NOT NULL
);

-- The part of each agent's busy time that has been counted, by whichever replica.
CREATE TABLE usage_agents (
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    from_micros BIGINT NOT NULL,
    to_micros BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    PRIMARY KEY (namespace, id)
);

-- An entry is written before its change, and confirmed after it. closed_at is as above.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    closed_at BIGINT NOT NULL,
    confirmed BIGINT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (namespace, id);

-- Background work that no replica may do until ends_at.
CREATE TABLE pauses (
    what TEXT PRIMARY KEY,
    ends_at BIGINT NOT NULL
);
