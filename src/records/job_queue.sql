-- What each function has waiting, kept as jobs come and go so that no request counts them.
ALTER TABLE functions ADD COLUMN waiting_jobs BIGINT NOT NULL DEFAULT 0;
ALTER TABLE functions ADD COLUMN waiting_bytes BIGINT NOT NULL DEFAULT 0;
UPDATE functions SET waiting_jobs = waiting.amount, waiting_bytes = waiting.bytes
FROM (SELECT namespace, function_id, COUNT(*) AS amount, SUM(size) AS bytes FROM jobs WHERE finished = 0
      GROUP BY namespace, function_id) AS waiting
WHERE functions.namespace = waiting.namespace AND functions.id = waiting.function_id;

ALTER TABLE jobs ADD COLUMN running BIGINT NOT NULL DEFAULT 0;
UPDATE jobs SET running = 1 WHERE finished = 0 AND data LIKE '%"phase":"Running","retries":%';
-- A job that was delayed or run again is old by its id, so eviction goes by its end.
ALTER TABLE jobs ADD COLUMN finished_at BIGINT NOT NULL DEFAULT 0;
DROP INDEX jobs_by_age;
CREATE INDEX jobs_by_age ON jobs (namespace, id, function_id, finished, failed, running);
CREATE INDEX finished_jobs ON jobs (namespace, finished, function_id, failed, finished_at, id, size) WHERE finished = 1;

-- By tenant, so that finding the next task passes over a busy tenant's in one step.
DROP INDEX tasks_by_time;
CREATE INDEX tasks_by_tenant ON tasks (kind, namespace, due_at, id);
CREATE INDEX held_tasks ON tasks (kind, namespace, due_at, holder) WHERE holder <> '';
