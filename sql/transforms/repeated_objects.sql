-- The mapped objects in $files that an earlier file has too. Only ground that two files share is looked at closely.
WITH objects AS NOT MATERIALIZED (
    SELECT source, kind, lon, lat, floor(lon * 500) AS x, floor(lat * 500) AS y
    FROM read_parquet($files, hive_partitioning = false)
),
shared AS (
    SELECT x, y FROM objects GROUP BY x, y HAVING min(hash(source)) <> max(hash(source))
),
near AS (
    SELECT source, kind, lon, lat FROM objects SEMI JOIN shared USING (x, y)
)
SELECT DISTINCT source, kind, lon, lat FROM near QUALIFY source > min(source) OVER (PARTITION BY kind, lon, lat)
ORDER BY ALL
