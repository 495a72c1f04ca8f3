-- For `selection.rs`, whose conditions must spell each expression as it is here.
CREATE INDEX objects_by_role ON objects (namespace, kind, data ->> '$.metadata.labels."fission-console/role"');
CREATE INDEX objects_by_id ON objects (namespace, kind, data ->> '$.metadata.annotations."fission-console/id"')
    WHERE kind IN ('Function', 'HTTPTrigger', 'TimeTrigger');
CREATE INDEX objects_by_function ON objects (namespace, kind, data ->> '$.spec.functionref.name')
    WHERE kind IN ('HTTPTrigger', 'TimeTrigger');
CREATE INDEX objects_by_stem ON objects (namespace, kind, data ->> '$.metadata.labels."fission-console/stem"')
    WHERE kind = 'HTTPTrigger';
CREATE INDEX objects_by_package ON objects (namespace, kind, data ->> '$.spec.package.packageref.name')
    WHERE kind = 'Function';
CREATE INDEX objects_by_age
    ON objects (namespace, kind, CAST(data ->> '$.metadata.annotations."fission-console/made-at"' AS BIGINT), name)
    WHERE kind = 'Function';
CREATE INDEX objects_by_tenant_expiry ON objects (namespace, kind, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX objects_with_archives ON objects (namespace, archives) WHERE archives <> '';
