-- How many objects of each kind a tenant has, without a candidate's, so that no request counts them.
CREATE TABLE object_counts (
    namespace TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    kind TEXT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (namespace, kind)
);
INSERT INTO object_counts SELECT namespace, kind, COUNT(*) FROM objects
WHERE data ->> '$.metadata.labels."fission-console/role"' IS NULL GROUP BY namespace, kind;
DROP INDEX objects_by_role;

-- An object is never updated in place.
CREATE TRIGGER count_new_object AFTER INSERT ON objects
WHEN NEW.data ->> '$.metadata.labels."fission-console/role"' IS NULL BEGIN
    INSERT INTO object_counts VALUES (NEW.namespace, NEW.kind, 1)
    ON CONFLICT (namespace, kind) DO UPDATE SET amount = amount + 1;
END;
CREATE TRIGGER count_deleted_object AFTER DELETE ON objects
WHEN OLD.data ->> '$.metadata.labels."fission-console/role"' IS NULL BEGIN
    UPDATE object_counts SET amount = amount - 1 WHERE namespace = OLD.namespace AND kind = OLD.kind;
END;

CREATE INDEX objects_by_environment ON objects (namespace, kind, data ->> '$.spec.environment.name')
    WHERE kind = 'Function';
