-- Changes that are making the version active, and when the latest of them began.
ALTER TABLE versions ADD COLUMN holds BIGINT NOT NULL DEFAULT 0;
ALTER TABLE versions ADD COLUMN held_at BIGINT NOT NULL DEFAULT 0;
-- 1 once it has been active.
ALTER TABLE versions ADD COLUMN served BIGINT NOT NULL DEFAULT 0;
-- Its latest call that did not fail; 0 until the server has looked that up in history.
ALTER TABLE versions ADD COLUMN answered_at BIGINT;
UPDATE versions SET answered_at = 0;
