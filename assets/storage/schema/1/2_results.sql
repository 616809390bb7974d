-- For prices the trend is of the log price anchored at the first row, like `factor`.
CREATE TABLE anchored_features (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    trend DOUBLE NOT NULL,
    cycle DOUBLE NOT NULL,
    sigma DOUBLE
);

CREATE VIEW features AS
SELECT dataset, series_id, ts, trend - ln(last_factor) AS trend, cycle, sigma, cycle / sigma AS z
FROM anchored_features JOIN series USING (dataset, series_id);

-- One row a forecast origin. The windows themselves are sliced from one tensor when needed.
CREATE TABLE patches (
    dataset VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    origin TIMESTAMP NOT NULL,
    origin_row INTEGER NOT NULL,
    first_target TIMESTAMP NOT NULL,
    last_target TIMESTAMP NOT NULL,
    windows INTEGER NOT NULL
);

CREATE TABLE patch_geometry (
    dataset VARCHAR NOT NULL,
    scale INTEGER NOT NULL,
    patch_length INTEGER NOT NULL,
    patch INTEGER NOT NULL,
    "first" INTEGER NOT NULL,
    "last" INTEGER NOT NULL,
    anchor DOUBLE NOT NULL
);

CREATE TABLE candidates (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,  -- in MLflow, which holds the weights
    recipe VARCHAR NOT NULL,  -- a hash of the settings
    data VARCHAR NOT NULL,  -- a hash of the rows
    selection_loss DOUBLE,
    steps INTEGER,
    seconds DOUBLE,
    error VARCHAR
);

CREATE TABLE backtest (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    origin TIMESTAMP NOT NULL,
    step INTEGER NOT NULL,
    ts TIMESTAMP NOT NULL,
    "last" DOUBLE NOT NULL,
    forecast DOUBLE NOT NULL,
    actual DOUBLE,
    q05 DOUBLE, q25 DOUBLE, q50 DOUBLE, q75 DOUBLE, q95 DOUBLE,
    p_rise DOUBLE  -- of prices only
);

-- The state of the intervals of a candidate or a version, as it has adapted since it was saved.
CREATE TABLE calibrations (
    dataset VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    through TIMESTAMP NOT NULL,
    stretch DOUBLE[] NOT NULL
);

-- A candidate has no version. A version has its `holdout` scores.
CREATE TABLE metrics (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    version INTEGER,
    split VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE NOT NULL
);

-- Append-only. `role` is 'live', 'challenger' or 'previous'.
CREATE TABLE ledger (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    role VARCHAR NOT NULL,
    issued_at TIMESTAMP NOT NULL,  -- UTC
    is_price BOOLEAN NOT NULL,
    series_id VARCHAR NOT NULL,
    origin TIMESTAMP NOT NULL,
    step INTEGER NOT NULL,
    ts TIMESTAMP NOT NULL,
    "last" DOUBLE NOT NULL,
    forecast DOUBLE NOT NULL,
    q05 DOUBLE, q25 DOUBLE, q50 DOUBLE, q75 DOUBLE, q95 DOUBLE,
    p_rise DOUBLE
);

-- A price's outcome is its adjusted return applied to `last`, so a dividend is no error.
CREATE VIEW outcomes AS
WITH since_first_issue AS NOT MATERIALIZED (
    FROM observations WHERE ts >= (SELECT min(origin) FROM ledger)
)
SELECT
    l.dataset, l.model, l.series_id, l.origin, l.step, l.ts, l."last", l.forecast,
    CASE WHEN l.is_price
        THEN l."last" * (later.raw_value * later.factor) / (first.raw_value * first.factor)
        ELSE later.raw_value
    END AS actual,
    l.q05, l.q25, l.q50, l.q75, l.q95, l.p_rise, l.version, l.issued_at, l.role
FROM ledger l
LEFT JOIN since_first_issue later USING (dataset, series_id, ts)
LEFT JOIN since_first_issue first
    ON (first.dataset = l.dataset AND first.series_id = l.series_id AND first.ts = l.origin);

CREATE VIEW forecasts AS SELECT * EXCLUDE (role) FROM outcomes WHERE role = 'live';
CREATE VIEW shadow_forecasts AS FROM outcomes WHERE role != 'live';

-- The selection loss at each matured origin, of 'live', 'previous' or a challenging model.
CREATE TABLE live_losses (
    dataset VARCHAR NOT NULL,
    contender VARCHAR NOT NULL,
    origin TIMESTAMP NOT NULL,
    loss DOUBLE NOT NULL
);

CREATE TABLE events (
    dataset VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,  -- the data's date
    kind VARCHAR NOT NULL,
    detail VARCHAR NOT NULL,
    version INTEGER,
    number INTEGER NOT NULL,  -- counts up within a dataset
    recorded_at TIMESTAMP NOT NULL  -- UTC
);

CREATE TABLE replay_events AS FROM events;

-- Small JSON values: what each stage was last built from, the drift monitor, the succession.
CREATE TABLE state (
    dataset VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR NOT NULL
);
