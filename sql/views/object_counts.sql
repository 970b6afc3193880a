-- Objects by class in each cell, beside the area observed. A class not seen on observed ground counts 0.
-- n_objects: The detections at the detector's min_score or above. From a sample, each counts by its weight.
-- low: The lower end of a 90% interval for what a full scan would count.
-- per_km2: Objects per observed square kilometre.
SELECT
    imagery,
    detector,
    cell,
    class_name,
    parent_class,
    CAST(weighted AS BIGINT) AS n_objects,
    area_km2,
    weighted / area_km2 AS per_km2,
    low,
    high
FROM object_estimates
WHERE cell IS NOT NULL
