-- The mapped objects that count in each survey's sets: those that are sure enough, each once.
WITH files AS (
    SELECT survey, feature_set, source, file, min_score FROM object_sets
)
SELECT survey, feature_set, file, objects.* EXCLUDE (source)
FROM mapped_objects AS objects
JOIN files USING (source)
ANTI JOIN repeated_objects USING (survey, feature_set, source, kind, lon, lat)
WHERE coalesce(score, 1) >= min_score
