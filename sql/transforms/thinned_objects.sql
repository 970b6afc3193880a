-- One place for all the mapped objects in $files that share a square of $step degrees: the middle of their bounds.
SELECT (min(lon) + max(lon)) / 2 AS lon, (min(lat) + max(lat)) / 2 AS lat
FROM read_parquet($files, hive_partitioning = false) AS found
GROUP BY floor(found.lon / $step), floor(found.lat / $step)
ORDER BY ALL
