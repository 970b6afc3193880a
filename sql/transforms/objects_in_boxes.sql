-- The count, summed score and summed area of each class in each box, with each object at its weight.
-- Reads `boxes`, the detections in $files and $min_score.
WITH {keyed_boxes}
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
