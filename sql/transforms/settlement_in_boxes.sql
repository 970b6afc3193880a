-- What is mapped in each box: a row for each kind and class with its amount and, where kind is NULL, sums that
-- describe its buildings. Each box is cut into $across by $across squares, and buildings in one square are neighbours.
-- Reads `boxes`, the mapped objects in $files, the `repeats` among them, and $min_score.
-- All is summed as whole numbers, so that the sums do not depend on how threads share the rows.
WITH {keyed_boxes},
inside AS NOT MATERIALIZED (
    SELECT *
    FROM read_parquet($files, hive_partitioning = false) AS found
    JOIN keyed
        ON floor(lon / $step) = grid_x AND floor(lat / $step) = grid_y
        AND lon >= west AND lon < east AND lat >= south AND lat < north
    ANTI JOIN repeats USING (source, kind, lon, lat)
    WHERE coalesce(score, 1) >= $min_score
),
amounts AS (
    SELECT
        box,
        kind,
        class_name,
        coalesce(sum(CAST(length_m * 100 AS BIGINT)) / 1e5, count(*)) AS amount,
        count(area_m2) AS sized,
        sum(CAST(area_m2 * 100 AS BIGINT)) AS area,
        sum(CAST(ln(greatest(area_m2, 1)) * 1e6 AS BIGINT)) AS log_area,
        sum(CAST(ln(greatest(area_m2, 1)) ** 2 * 1e6 AS BIGINT)) AS log_area_squared,
        count_if(area_m2 < 30) AS small,
        count_if(area_m2 >= 200) AS large,
        sum(CAST(coalesce(score, 1) * 1e6 AS BIGINT)) AS confidence
    FROM inside
    GROUP BY box, kind, class_name
),
squares AS (
    SELECT
        box,
        count(*) AS n,
        count(bearing) AS faced,
        -- Walls at right angles agree once their bearings are multiplied by four.
        sum(CAST(cos(radians(4 * bearing)) * 1e4 AS INTEGER)) / 1e4 AS along,
        sum(CAST(sin(radians(4 * bearing)) * 1e4 AS INTEGER)) / 1e4 AS athwart
    FROM inside
    WHERE kind = 'building'
    GROUP BY
        box,
        CAST(floor((lon - west) / (east - west) * $across) * $across + floor((lat - south) / (north - south) * $across) AS INTEGER)
),
layouts AS (
    SELECT
        box,
        CAST(sum(n) AS DOUBLE) AS buildings,
        count(*) AS squares,
        CAST(sum(n * (n - 1)) AS DOUBLE) AS pairs,
        CAST(sum(faced * (faced - 1)) AS DOUBLE) AS faced_pairs,
        sum(CAST((along ** 2 + athwart ** 2 - faced) * 1e3 AS BIGINT)) / 1e3 AS agreement
    FROM squares
    GROUP BY box
),
sizes AS (
    SELECT
        box,
        CAST(sum(sized) AS DOUBLE) AS sized,
        sum(area) / 100 AS area,
        sum(log_area) / 1e6 AS log_area,
        sum(log_area_squared) / 1e6 AS log_area_squared,
        CAST(sum(small) AS DOUBLE) AS small,
        CAST(sum(large) AS DOUBLE) AS large,
        sum(confidence) / 1e6 AS confidence
    FROM amounts
    WHERE kind = 'building'
    GROUP BY box
)
SELECT box, kind, class_name, amount FROM amounts
UNION ALL BY NAME
FROM layouts JOIN sizes USING (box)
