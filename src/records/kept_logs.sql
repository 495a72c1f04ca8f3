-- Copies that outlast the function's history. A job's are a JSON array of its attempts.
ALTER TABLE jobs ADD COLUMN attempt_logs TEXT NOT NULL DEFAULT '[]';
ALTER TABLE last_runs ADD COLUMN invocation_id TEXT NOT NULL DEFAULT '';
ALTER TABLE last_runs ADD COLUMN invocation TEXT NOT NULL DEFAULT '';
ALTER TABLE last_runs ADD COLUMN logs TEXT NOT NULL DEFAULT '';
