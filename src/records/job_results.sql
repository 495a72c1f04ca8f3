ALTER TABLE jobs ADD COLUMN failed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN size BIGINT NOT NULL DEFAULT 0;
-- The job with its result, if that is too large for a list and so is not in data.
ALTER TABLE jobs ADD COLUMN whole TEXT NOT NULL DEFAULT '';
UPDATE jobs SET size = LENGTH(data);
UPDATE jobs SET failed = 1 WHERE finished = 1 AND data LIKE '%"phase":"Failed","retries":%';
-- So that choosing the jobs to delete reads none of their results.
CREATE INDEX jobs_by_age ON jobs (namespace, id, function_id, finished, failed, size);
