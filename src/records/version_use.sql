-- Changes that are making the version active, and when the latest of them began.
ALTER TABLE versions ADD COLUMN holds BIGINT NOT NULL DEFAULT 0;
ALTER TABLE versions ADD COLUMN held_at BIGINT NOT NULL DEFAULT 0;
-- Its latest call that did not fail.
ALTER TABLE versions ADD COLUMN answered_at BIGINT;
