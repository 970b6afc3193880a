-- The count, summed score and summed area of each class in each box, with each object at its weight.
-- Reads `boxes` (box, west, south, east, north), the files in $files, $min_score, and $step: a grid size in degrees
-- no smaller than any box. Joining on that grid keeps the work in proportion to the detections.
WITH turns AS (
    -- A box that runs past the antimeridian is also seen from the other side.
    SELECT box, west + turn AS west, south, east + turn AS east, north
    FROM boxes, (VALUES (-360), (0), (360)) AS whole(turn)
    WHERE east + turn > -180 AND west + turn < 180
),
keyed AS (
    SELECT DISTINCT turns.*, floor(x / $step) AS grid_x, floor(y / $step) AS grid_y
    FROM turns, (VALUES (0), (1)) AS across(right_side), (VALUES (0), (1)) AS down(top_side),
        LATERAL (SELECT if(right_side = 1, east, west) AS x, if(top_side = 1, north, south) AS y)
)
SELECT
    box,
    class_name,
    -- Decimals add up exactly, so the sums do not depend on how threads share the rows.
    CAST(sum(CAST(weight AS DECIMAL(18, 6))) AS DOUBLE) AS counts,
    CAST(sum(CAST(weight * score AS DECIMAL(18, 6))) AS DOUBLE) AS confidence,
    CAST(sum(CAST(weight * width_m * height_m AS DECIMAL(18, 4))) AS DOUBLE) AS size
FROM read_parquet($files, hive_partitioning = false) AS found
JOIN keyed
    ON floor(lon / $step) = grid_x AND floor(lat / $step) = grid_y
    AND lon >= west AND lon < east AND lat >= south AND lat < north
WHERE score >= $min_score
GROUP BY box, class_name
