"""The store's schema, as the steps that build it. A released step is never edited: add another."""

import duckdb

from ..schemas.errors import StoreError

# Long tables have no keys, which would triple the insert time. Writers hold a lock and number rows themselves.
STEPS = [
    """
    CREATE SCHEMA core;
    CREATE TABLE core.meta (key VARCHAR PRIMARY KEY, value VARCHAR NOT NULL);
    CREATE TABLE core.sources (
        source BIGINT, study VARCHAR, name VARCHAR, sha256 VARCHAR, size BIGINT, content_zlib BLOB,
        reader VARCHAR, reader_version INTEGER, options VARCHAR, notes VARCHAR[], credit VARCHAR,
        example BOOLEAN, added_utc TIMESTAMP
    );
    CREATE TABLE core.trials (trial BIGINT, source BIGINT, conditions MAP(VARCHAR, VARCHAR), status VARCHAR);
    CREATE TABLE core.measurements (
        trial BIGINT, metric VARCHAR, stat VARCHAR, value DOUBLE, unit VARCHAR, origin VARCHAR,
        pointer VARCHAR, raw VARCHAR, raw_unit VARCHAR, basis VARCHAR
    );
    CREATE TABLE core.series (
        trial BIGINT, series INTEGER, metric VARCHAR, kind VARCHAR, pointer VARCHAR, raw_unit VARCHAR, basis VARCHAR
    );
    CREATE TABLE core.samples (
        trial BIGINT, series INTEGER, metric VARCHAR, position INTEGER, value DOUBLE, line INTEGER,
        labels MAP(VARCHAR, VARCHAR)
    );
    CREATE VIEW core.traced_samples AS
        SELECT trial, series, kind, position, metric, value, labels,
               coalesce('line ' || line, replace(pointer, '*', position::VARCHAR)) AS pointer, raw_unit, basis
        FROM core.samples JOIN core.series USING (trial, series, metric);

    CREATE VIEW results AS
        SELECT study, name AS source, trial, conditions, status,
               metric, stat, value, unit, origin, pointer, raw, raw_unit, basis
        FROM core.sources JOIN core.trials USING (source) LEFT JOIN core.measurements USING (trial);
    CREATE VIEW samples AS
        SELECT study, name AS source, trial, conditions, kind, position, metric, value, labels, pointer, basis
        FROM core.sources JOIN core.trials USING (source) JOIN core.traced_samples USING (trial);
    """,
    """
    CREATE TABLE core.mappings (shape VARCHAR PRIMARY KEY, mapping VARCHAR NOT NULL);
    ALTER TABLE core.series ADD length BIGINT;
    """,
    """
    CREATE TABLE core.caveats (trial BIGINT, kind VARCHAR, finding VARCHAR, remedy VARCHAR, metrics VARCHAR[]);
    ALTER TABLE core.sources ADD folder VARCHAR;
    CREATE TABLE core.studies (study VARCHAR, options VARCHAR);
    INSERT INTO core.studies
        SELECT study, json_object('pattern', min(options ->> 'pattern'), 'set', json_object()) FROM core.sources
        GROUP BY study HAVING count(options ->> 'pattern') = count(*) AND count(DISTINCT options ->> 'pattern') = 1;
    """,
]


def pending(db: duckdb.DuckDBPyConnection) -> list[str]:
    """The steps that this store still lacks."""
    try:
        version = int(db.execute("SELECT value FROM core.meta WHERE key = 'version'").fetchall()[0][0])
    except duckdb.CatalogException:
        version = 0
    if version > len(STEPS):
        raise StoreError(
            f"The file has schema version {version}, and this Inferdeck knows up to {len(STEPS)}. "
            "Upgrade Inferdeck; nothing was changed."
        )
    return STEPS[version:]


def migrate(db: duckdb.DuckDBPyConnection) -> None:
    """Bring the store up to date, wholly or not at all."""
    if steps := pending(db):
        db.begin()
        for step in steps:
            db.execute(step)
        db.execute("INSERT OR REPLACE INTO core.meta VALUES ('version', ?)", [str(len(STEPS))])
        db.commit()
