-- 1 for a worker's own output, which is read with the calls' logs and is no call.
ALTER TABLE invocations ADD COLUMN of_worker BIGINT NOT NULL DEFAULT 0;
-- With the new column, so that counting calls still reads none of their rows.
DROP INDEX invocations_by_end;
CREATE INDEX invocations_by_end ON invocations (namespace, function_id, ended_at, id, size, of_worker);
CREATE INDEX worker_output_by_end ON invocations (namespace, function_id, ended_at, id, size) WHERE of_worker = 1;
