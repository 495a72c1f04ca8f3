-- Every image that may be in a registry, written here first. One with a discard_at is deleted from then on.
CREATE TABLE images (
    name TEXT PRIMARY KEY,
    -- The key of its version's context.
    context TEXT NOT NULL,
    discard_at BIGINT
);
CREATE INDEX images_by_context ON images (context);
CREATE INDEX images_to_discard ON images (discard_at) WHERE discard_at IS NOT NULL;
