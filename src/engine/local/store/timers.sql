-- How far each time trigger has got. A row is made anew when its trigger's cron changes, or it is paused or resumed.
CREATE TABLE timers (
    namespace TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    name TEXT NOT NULL,
    cron TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    handled_until BIGINT NOT NULL,
    running BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (namespace, name)
);
INSERT INTO timers (namespace, name, cron, started_at, handled_until)
SELECT namespace, name, COALESCE(data ->> '$.spec.cron', ''), unixepoch() * 1000000, unixepoch() * 1000000
FROM objects WHERE kind = 'TimeTrigger';
