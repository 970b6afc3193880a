-- What a full scan would count of each class: in each cell and, where cell is NULL, in the whole imagery.
-- n_seen: The detections at the detector's min_score or above.
-- weighted: The same, each times its weight.
-- in_full: What a full scan would count: the same again, with what a screen is estimated to have missed.
-- low: The lower end of a 90% interval for in_full. After a full scan, it is that count.
-- high: Its upper end.
-- area_km2: The observed area.
WITH classes AS (
    SELECT detector, unnest(class_names) AS class_name, unnest(parent_classes) AS parent_class
    FROM detectors
),
blocks AS (
    SELECT imagery, detector, cell, class_name, weight, chance, count(*) AS n
    FROM counted_objects
    GROUP BY imagery, detector, cell, class_name, block, weight, chance
),
cells AS (
    -- Decimals add up exactly, so the sums do not depend on how threads share the rows.
    SELECT
        imagery,
        detector,
        cell,
        class_name,
        sum(n) AS n,
        sum(CAST(n * coalesce(weight, 1) AS DECIMAL(30, 6))) AS weighted,
        sum(CAST(n / chance - n AS DECIMAL(30, 6))) AS unseen,
        sum(CAST((1 - chance) * (n / chance) ** 2 AS DECIMAL(30, 6))) AS variance
    FROM blocks
    GROUP BY imagery, detector, cell, class_name
),
sums AS (
    SELECT
        imagery,
        detector,
        cell,
        class_name,
        parent_class,
        CAST(coalesce(sum(n), 0) AS BIGINT) AS n_seen,
        CAST(coalesce(sum(weighted), 0) AS DOUBLE) AS weighted,
        CAST(coalesce(sum(CAST(weighted / (1 - coalesce(share_missed, 0)) AS DECIMAL(30, 6))), 0) AS DOUBLE) AS in_full,
        CAST(coalesce(sum(unseen), 0) AS DOUBLE) AS unseen,
        CAST(coalesce(sum(variance), 0) AS DOUBLE) AS variance,
        coalesce(1 / min(chance) - 1, 0) AS one_object,
        CAST(sum(CAST(area_m2 AS DECIMAL(30, 6))) AS DOUBLE) / 1e6 AS area_km2
    FROM coverage
    JOIN classes USING (detector)
    LEFT JOIN cells USING (imagery, detector, cell, class_name)
    WHERE area_m2 > 0
    GROUP BY imagery, detector, class_name, parent_class, ROLLUP (cell)
),
{sample_intervals}
SELECT imagery, detector, cell, class_name, parent_class, n_seen, weighted, in_full, low, high, area_km2
FROM intervals
