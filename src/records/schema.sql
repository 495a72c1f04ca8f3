-- Every function that has records. A deleted one stays for a while, so that late history is not written.
CREATE TABLE functions (
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    deleted_at BIGINT,
    last_version BIGINT NOT NULL DEFAULT 0,
    awaited_version BIGINT,
    history_bytes BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (namespace, id)
);

-- Every file in the object store, written here first. One with a discard_at is deleted from then on.
CREATE TABLE files (
    path TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    charged_bytes BIGINT NOT NULL,
    discard_at BIGINT
);
CREATE INDEX files_by_tenant ON files (namespace);
CREATE INDEX files_to_discard ON files (discard_at) WHERE discard_at IS NOT NULL;

CREATE TABLE versions (
    namespace TEXT NOT NULL,
    function_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (namespace, function_id, number)
);

CREATE TABLE installs (
    namespace TEXT NOT NULL,
    manifest TEXT NOT NULL,
    path TEXT NOT NULL,
    size BIGINT NOT NULL,
    used_at BIGINT NOT NULL,
    PRIMARY KEY (namespace, manifest)
);

CREATE TABLE invocations (
    namespace TEXT NOT NULL,
    function_id TEXT NOT NULL,
    id TEXT NOT NULL,
    ended_at BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    size BIGINT NOT NULL,
    data TEXT NOT NULL,
    logs TEXT NOT NULL,
    PRIMARY KEY (namespace, function_id, id)
);
CREATE INDEX invocations_by_end ON invocations (namespace, function_id, ended_at, id, size);
CREATE INDEX failures_by_end ON invocations (namespace, function_id, ended_at, id) WHERE failed = 1;

CREATE TABLE last_runs (
    namespace TEXT NOT NULL,
    trigger_id TEXT NOT NULL,
    function_id TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (namespace, trigger_id)
);

CREATE TABLE jobs (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    function_id TEXT NOT NULL,
    finished BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
);

-- Builds and jobs that have not ended. A replica that holds one keeps moving its due_at ahead.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    namespace TEXT NOT NULL,
    prefix TEXT NOT NULL,
    function_id TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    holder TEXT NOT NULL DEFAULT '',
    interruptions BIGINT NOT NULL DEFAULT 0,
    data TEXT NOT NULL
);
CREATE INDEX tasks_by_time ON tasks (kind, due_at);

CREATE TABLE signing_keys (
    purpose TEXT PRIMARY KEY,
    secret TEXT NOT NULL
);
