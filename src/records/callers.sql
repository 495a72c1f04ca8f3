-- The call that made this one on its function's socket, or ''.
ALTER TABLE invocations ADD COLUMN caller_id TEXT NOT NULL DEFAULT '';
CREATE INDEX invocations_by_caller ON invocations (namespace, caller_id, id) WHERE caller_id <> '';
