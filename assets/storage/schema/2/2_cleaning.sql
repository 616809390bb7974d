-- The vendor's own figure for the day's change, which tells a mistyped close from an action.
ALTER TABLE raw ADD COLUMN change DOUBLE;
ALTER TABLE revisions ADD COLUMN change DOUBLE;

-- A row that its file has rolled past. It is history, which no later version of the file withdraws.
ALTER TABLE raw ADD COLUMN archived BOOLEAN DEFAULT false;
ALTER TABLE revisions ADD COLUMN archived BOOLEAN DEFAULT false;

-- Whether another file has had a row of the same series and time. Of older files, any may have.
ALTER TABLE files ADD COLUMN shares BOOLEAN DEFAULT true;

-- Every action that was applied. `step` is the growth of the factor, and `reference` the last
-- close after the action.
CREATE TABLE adjustments (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    step DOUBLE NOT NULL,
    reference DOUBLE NOT NULL,
    source VARCHAR NOT NULL,
    confirmed_by VARCHAR  -- the other sources that give the same step
);

-- Cells that differ between `raw` and `observations`.
CREATE TABLE repairs (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    ts TIMESTAMP NOT NULL,
    field VARCHAR NOT NULL,
    read DOUBLE NOT NULL,
    used DOUBLE,
    reason VARCHAR NOT NULL
);

-- The next three let a new day of prices be cleaned without reading the history.
CREATE TABLE findings (
    dataset VARCHAR NOT NULL,
    findings VARCHAR NOT NULL  -- JSON, about the market as a whole
);

CREATE TABLE evidence (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    total DOUBLE NOT NULL
);

-- A copy of each stock's last raw rows, in a large market. It needs every column of `raw`.
CREATE TABLE tails AS FROM raw LIMIT 0;
