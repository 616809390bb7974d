-- One row for each file seen, so that an unchanged one is not read again.
CREATE TABLE files (
    dataset VARCHAR NOT NULL,
    file VARCHAR NOT NULL,
    size BIGINT NOT NULL,
    modified BIGINT NOT NULL,
    sha256 VARCHAR NOT NULL,
    settings VARCHAR NOT NULL,  -- a hash of the settings it was read with
    refusal VARCHAR,            -- why its present contents could not be read
    holds VARCHAR,              -- prices, series or a side table, as of its last good reading
    layout VARCHAR,
    columns VARCHAR,
    notes VARCHAR,
    first_ts TIMESTAMP,
    last_ts TIMESTAMP,
    load_id INTEGER NOT NULL
);

-- One row for each load that read a file.
CREATE TABLE loads (
    dataset VARCHAR NOT NULL,
    load_id INTEGER NOT NULL,
    loaded_at TIMESTAMP NOT NULL,
    files_read INTEGER NOT NULL,
    rows_added BIGINT NOT NULL,
    rows_revised BIGINT NOT NULL,
    rows_quarantined BIGINT NOT NULL
);

-- Rows as read, one for each series, time and basis. `value` is the close of a price bar.
CREATE TABLE raw (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,   -- in UTC where `utc_offset` is set
    basis VARCHAR NOT NULL,  -- raw, forward or backward; empty where the file does not say
    utc_offset SMALLINT,     -- minutes
    name VARCHAR,
    value DOUBLE,
    open DOUBLE,
    high DOUBLE,
    low DOUBLE,
    volume DOUBLE,
    amount DOUBLE,
    limit_up DOUBLE,
    limit_down DOUBLE,
    trading DOUBLE,
    prev_close DOUBLE,
    adj_close DOUBLE,
    factor DOUBLE,
    dividend DOUBLE,
    split DOUBLE,
    -- What brings a column back to the anchor of earlier rows, after its vendor moved the anchor.
    value_scale DOUBLE NOT NULL DEFAULT 1,
    adj_close_scale DOUBLE NOT NULL DEFAULT 1,
    factor_scale DOUBLE NOT NULL DEFAULT 1,
    file VARCHAR NOT NULL,
    line BIGINT NOT NULL,
    load_id INTEGER NOT NULL
);

-- Rows of `raw` as they were before a later load corrected, re-anchored or withdrew them.
CREATE TABLE revisions AS
SELECT *, 0 AS revised_in_load, '' AS reason FROM raw LIMIT 0;

CREATE TABLE quarantine (
    dataset VARCHAR NOT NULL,
    stage VARCHAR NOT NULL,  -- reading or cleaning
    file VARCHAR NOT NULL,
    line BIGINT NOT NULL,
    series_id VARCHAR,
    ts TIMESTAMP,
    reason VARCHAR NOT NULL,
    text VARCHAR
);

CREATE TABLE factors (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    factor DOUBLE NOT NULL,
    file VARCHAR NOT NULL,
    line BIGINT NOT NULL
);

-- For each share held before the ex-date `ts`: cash paid, shares held after, and shares offered.
CREATE TABLE actions (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    dividend DOUBLE NOT NULL,
    split DOUBLE NOT NULL,
    rights DOUBLE NOT NULL,
    rights_price DOUBLE NOT NULL,
    file VARCHAR NOT NULL,
    line BIGINT NOT NULL
);

-- Either the full list of members at `ts`, or, with `is_spell`, one stay from `ts` to `until`.
CREATE TABLE membership (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    is_spell BOOLEAN NOT NULL,
    until TIMESTAMP,
    file VARCHAR NOT NULL,
    line BIGINT NOT NULL
);

-- Cleaned rows. `factor` is 1 at a series' first row, so a later dividend rewrites nothing.
-- The other prices are as read, like `raw_value`.
CREATE TABLE observations (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    raw_value DOUBLE NOT NULL,
    factor DOUBLE NOT NULL,
    open DOUBLE,
    high DOUBLE,
    low DOUBLE,
    volume DOUBLE,
    amount DOUBLE,
    limit_up DOUBLE,
    limit_down DOUBLE
);

-- One row a series, rewritten with `observations`.
CREATE TABLE series (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    name VARCHAR,
    first_ts TIMESTAMP NOT NULL,
    last_ts TIMESTAMP NOT NULL,
    row_count BIGINT NOT NULL,
    last_factor DOUBLE NOT NULL,
    adjustment VARCHAR,  -- where a stock's factors come from
    status VARCHAR       -- trading, suspended or delisted, at the dataset's last date
);

CREATE VIEW clean AS
SELECT dataset, series_id, ts, raw_value * (factor / last_factor) AS value, raw_value, factor,
    open * (factor / last_factor) AS open,
    high * (factor / last_factor) AS high,
    low * (factor / last_factor) AS low,
    volume, amount  -- as traded: never divide them by an adjusted price
FROM observations JOIN series USING (dataset, series_id);

CREATE TABLE suspensions (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    reason VARCHAR
);

CREATE TABLE covariates (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    value DOUBLE NOT NULL,
    known BOOLEAN NOT NULL  -- known ahead of time, like a holiday
);

-- Moves of the adjusted price that neither the market nor an action explains. -0.5 is a halving.
CREATE TABLE jumps (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    change DOUBLE NOT NULL,
    cause VARCHAR NOT NULL
);

-- Days on which two sources give different steps of the adjustment factor.
CREATE TABLE disagreements (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    used VARCHAR NOT NULL,
    used_step DOUBLE NOT NULL,
    other VARCHAR NOT NULL,
    other_step DOUBLE NOT NULL
);

CREATE TABLE profiles (
    dataset VARCHAR NOT NULL,
    inputs VARCHAR NOT NULL,  -- the load and settings that were cleaned
    profile VARCHAR NOT NULL  -- JSON
);
