-- The test metrics again, by step, by series and by the year of the origin.
CREATE TABLE step_metrics (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    step INTEGER NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE NOT NULL
);

CREATE TABLE series_metrics (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE NOT NULL
);

CREATE TABLE year_metrics (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    year INTEGER NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE NOT NULL
);

-- At each test origin: the mean squared error, and the tradable RankIC.
CREATE TABLE backtest_losses (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    origin TIMESTAMP NOT NULL,
    error DOUBLE NOT NULL,
    rank_ic DOUBLE
);

-- `measure` is 'error' or 'rank'. A positive gain favours the model.
CREATE TABLE comparisons (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    baseline VARCHAR NOT NULL,
    measure VARCHAR NOT NULL,
    dates INTEGER NOT NULL,
    gain DOUBLE,
    low DOUBLE,
    high DOUBLE,
    statistic DOUBLE,
    p_value DOUBLE
);

CREATE TABLE verdicts (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    verdict VARCHAR,
    skilful BOOLEAN NOT NULL,
    among_best BOOLEAN,  -- in the model confidence set
    set_p_value DOUBLE
);

-- Each row's return runs from the close before `ts`, where its trades were made, to `ts`.
CREATE TABLE portfolio (
    dataset VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    net_return DOUBLE NOT NULL,
    benchmark_return DOUBLE NOT NULL,
    cost DOUBLE NOT NULL,
    turnover DOUBLE NOT NULL,
    holdings INTEGER NOT NULL,
    value DOUBLE NOT NULL,
    benchmark DOUBLE NOT NULL
);

-- The forecast return from step 1 to step 2, under Qlib's names: 600036.SH is SH600036.
CREATE VIEW scores AS
SELECT
    dataset, model, origin AS datetime,
    regexp_replace(series_id, '^(\d{6})\.(SH|SZ|BJ)$', '\2\1') AS instrument,
    CASE WHEN count(*) = 2 THEN arg_max(forecast, step) / arg_min(forecast, step)
        ELSE min(forecast / "last") END - 1 AS score
FROM backtest WHERE step <= 2 AND p_rise IS NOT NULL  -- only prices have one
GROUP BY dataset, model, origin, series_id;

-- The scores of one model: the best on validation, of those that forecast a change.
CREATE VIEW qlib AS
SELECT dataset, datetime, instrument, score FROM scores JOIN (
    SELECT dataset, first(model ORDER BY selection_loss, model != 'ridge', model) AS model
    FROM candidates WHERE model != 'naive' AND selection_loss IS NOT NULL GROUP BY dataset
) USING (dataset, model);
