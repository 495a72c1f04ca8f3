-- A tenant's history and waiting jobs are added up from these alone, which pass over the functions that have none.
CREATE INDEX functions_with_history ON functions (namespace, history_bytes) WHERE history_bytes > 0;
CREATE INDEX functions_with_jobs ON functions (namespace, deleted_at, waiting_jobs, waiting_bytes) WHERE waiting_jobs > 0;
