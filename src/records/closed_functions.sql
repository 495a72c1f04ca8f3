-- The functions of deleted tenants. Their usage that is stored late gets this closed_at.
CREATE TABLE usage_closed_functions (
    id TEXT PRIMARY KEY,
    closed_at BIGINT NOT NULL
);
