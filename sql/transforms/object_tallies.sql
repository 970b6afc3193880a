-- How many of the mapped objects in $files each file has of each kind and class, what is known of them, and where
-- they lie. Longitudes are also given from 0 to 360, for a file astride the antimeridian.
SELECT
    source,
    kind,
    class_name,
    count(*) AS n,
    count(area_m2) AS area_m2,
    count(bearing) AS bearing,
    count(score) AS score,
    least(max(lon) - min(lon), max((lon + 360) % 360) - min((lon + 360) % 360)) AS width,
    min(lon) AS west,
    min(lat) AS south,
    max(lon) AS east,
    max(lat) AS north
FROM read_parquet($files, hive_partitioning = false)
GROUP BY source, kind, class_name
