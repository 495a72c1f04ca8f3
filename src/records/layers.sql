-- The path of its dependencies, which other versions may share.
ALTER TABLE versions ADD COLUMN layer TEXT NOT NULL DEFAULT '';

-- Versions have their own copies of these.
UPDATE files SET discard_at = 0 WHERE path IN (SELECT path FROM installs);
DROP TABLE installs;

-- What each running build has printed so far, by its function's name.
CREATE TABLE build_logs (
    namespace TEXT NOT NULL,
    function_name TEXT NOT NULL,
    written_at BIGINT NOT NULL,
    skipped BIGINT NOT NULL,
    log TEXT NOT NULL,
    PRIMARY KEY (namespace, function_name)
);
