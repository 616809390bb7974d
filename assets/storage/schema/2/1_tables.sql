-- How each of a file's tables was understood, as JSON. Later files like it are read the same way.
ALTER TABLE files ADD COLUMN layouts VARCHAR;

-- These keep the names and dates that release 0.1.0 gave them, which their models and ledger know.
CREATE TABLE format1_datasets AS SELECT DISTINCT dataset FROM profiles;

-- Covariates as read. A changed value is added beside the old one, which an earlier forecast read.
CREATE TABLE raw_covariates (
    dataset VARCHAR NOT NULL,
    series_id VARCHAR NOT NULL,  -- named like a series: `id/column`, or `column`
    ts TIMESTAMP,                -- as in `raw`. Null for what is constant within an id
    utc_offset SMALLINT,
    issued_at TIMESTAMP,         -- where a column gives it
    value DOUBLE,
    label VARCHAR,
    file VARCHAR NOT NULL,
    part VARCHAR NOT NULL DEFAULT '',  -- the worksheet, or the member of an archive
    line BIGINT NOT NULL,
    load_id INTEGER NOT NULL
);

-- Whose covariates a regular series reads: the id in its name, or all of its name.
CREATE TABLE owned_series AS
SELECT *, CASE
    WHEN dataset NOT IN (SELECT dataset FROM profiles WHERE (profile ->> 'kind') = 'series') THEN NULL
    WHEN regexp_matches(series_id, '^[^/(\[]+/') THEN split_part(series_id, '/', 1)
    ELSE series_id  -- `wind (m/s)` has no id
END AS owner FROM series;
DROP TABLE series;
ALTER TABLE owned_series RENAME TO series;

CREATE TABLE owned_covariates (
    dataset VARCHAR NOT NULL,
    name VARCHAR NOT NULL,   -- of its column
    series_id VARCHAR,       -- the `owner` of the series that read it. Null if all do
    ts TIMESTAMP,            -- on the grid. Null for a static attribute
    issued_at TIMESTAMP,     -- on the clock of `ts`. Null: always if `known`, and otherwise at `ts`
    value DOUBLE,
    label VARCHAR,           -- a category's text, in place of a value
    known BOOLEAN NOT NULL   -- ahead of its time, like a holiday
);

-- `site1/irr` was one name. It belongs to `site1` if that has a target, and is otherwise shared.
INSERT INTO owned_covariates
SELECT old.dataset, coalesce(old.series_id[length(owner) + 2:], old.series_id), owner,
    ts, NULL, value, NULL, known
FROM covariates old LEFT JOIN (SELECT DISTINCT dataset, owner FROM series) owners
    ON old.dataset = owners.dataset AND owner = regexp_extract(old.series_id, '^([^/]+)/', 1);
DROP TABLE covariates;
ALTER TABLE owned_covariates RENAME TO covariates;
