-- The interval of each count in each box, where the ground was sampled.
-- Reads `boxes`, `features` (class_name, feature), the detections in $files, $min_score, and the sample's $share.
WITH {keyed_boxes},
blocks AS (
    SELECT box, feature, chance, count(*) AS n
    FROM read_parquet($files, hive_partitioning = false) AS found
    JOIN keyed
        ON floor(lon / $step) = grid_x AND floor(lat / $step) = grid_y
        AND lon >= west AND lon < east AND lat >= south AND lat < north
    JOIN features USING (class_name)
    WHERE score >= $min_score
    GROUP BY box, feature, cell, block, chance
),
sums AS (
    SELECT
        box,
        feature,
        coalesce(sum(n), 0) AS n_seen,
        CAST(coalesce(sum(CAST(n / chance - n AS DECIMAL(30, 6))), 0) AS DOUBLE) AS unseen,
        CAST(coalesce(sum(CAST((1 - chance) * (n / chance) ** 2 AS DECIMAL(30, 6))), 0) AS DOUBLE) AS variance,
        n_seen + unseen AS in_full,
        1 / $share - 1 AS one_object
    FROM (SELECT DISTINCT box, feature FROM boxes, features)
    LEFT JOIN blocks USING (box, feature)
    GROUP BY box, feature
),
{sample_intervals}
SELECT box, feature, low, high FROM intervals
