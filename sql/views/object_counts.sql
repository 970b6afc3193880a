-- Objects by class in each cell, beside the area observed. A class not seen on observed ground counts 0.
-- n_objects: The detections at the detector's min_score or above.
-- area_km2: The cell's observed area.
-- per_km2: Objects per observed square kilometre.
WITH classes AS (
    SELECT detector, unnest(class_names) AS class_name, unnest(parent_classes) AS parent_class
    FROM detectors
),
counts AS (
    SELECT imagery, detector, cell, class_name, count(*) AS n
    FROM counted_objects
    GROUP BY imagery, detector, cell, class_name
)
SELECT
    imagery,
    detector,
    cell,
    class_name,
    parent_class,
    coalesce(n, 0) AS n_objects,
    area_m2 / 1e6 AS area_km2,
    coalesce(n, 0) / (area_m2 / 1e6) AS per_km2
FROM coverage
JOIN classes USING (detector)
LEFT JOIN counts USING (imagery, detector, cell, class_name)
WHERE area_m2 > 0
