-- A tenant's stored bytes are added up from the index alone.
DROP INDEX files_by_tenant;
CREATE INDEX files_by_tenant ON files (namespace, discard_at, charged_bytes);
