-- Models read the stored features, and need the trend's last step too.
ALTER TABLE anchored_features ADD COLUMN slope DOUBLE;

-- Readings that stay in `clean`, but that no model reads.
CREATE TABLE suspect_readings (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    reason VARCHAR NOT NULL,
    reason_code TINYINT NOT NULL
);

CREATE VIEW suspects AS
SELECT dataset, series_id, ts, value, reason
FROM suspect_readings JOIN clean USING (dataset, series_id, ts);

-- What each asset was last built from.
CREATE TABLE builds (
    dataset VARCHAR NOT NULL,
    asset VARCHAR NOT NULL,
    version VARCHAR NOT NULL,  -- of its data
    inputs VARCHAR NOT NULL,   -- a hash of its code, its settings and the versions that it read
    has_rows BOOLEAN NOT NULL
);

INSERT INTO builds
SELECT dataset, unnest(['raw', 'clean', 'suspensions']), inputs, '', false FROM profiles
UNION ALL SELECT DISTINCT dataset, 'forecasts', '', '', true FROM ledger;

-- Each value of `state` is now a record. What a stage can work out again is dropped.
UPDATE state SET value = json_object('event', value::INTEGER) WHERE key = 'answered';
UPDATE state SET value = json_object('settings', (
    SELECT value ->> '$' FROM state configured
    WHERE configured.dataset = state.dataset AND configured.key = 'configured'
)) WHERE key = 'champion' AND value != 'null';
DELETE FROM state
WHERE value = 'null' OR key NOT IN ('answered', 'champion', 'monitor', 'succession');
