-- How many objects of each class each imagery holds, allowing for skipped ground, misses and false alarms.
-- n_objects: The detections at the detector's min_score or above, as they were seen.
-- estimated: The true number or, if it is not calibrated, what a full scan would count.
-- low: The lower end of a 90% interval for estimated. NULL for a full scan that is not calibrated.
-- is_calibrated: Whether labels showed how many objects there are for each one counted.
-- calibrated_on: Those labels: test, or validation (held-out ground of the training scenes, which flatters).
WITH factors AS (
    SELECT
        estimates.*,
        count_factor,
        scored_on,
        coalesce(count_factor, 1) AS factor,
        -- The labelled ground was a sample of the detector's luck, and so is this imagery.
        coalesce(ln(factor_high / count_factor) * sqrt(1 + n_counted / greatest(in_full, 1)), 0) AS doubt
    FROM object_estimates AS estimates
    LEFT JOIN (FROM detector_scores WHERE count_factor IS NOT NULL) USING (detector, class_name)
    WHERE cell IS NULL
),
ends AS (
    -- The two doubts are independent, so their logs add as squares. The 1 gives a count of none an interval.
    SELECT
        *,
        (in_full * factor + 1) / exp(sqrt(ln((in_full + 1) / (low + 1)) ** 2 + doubt ** 2)) - 1 AS lowest,
        (in_full * factor + 1) * exp(sqrt(ln((high + 1) / (in_full + 1)) ** 2 + doubt ** 2)) - 1 AS highest
    FROM factors
)
SELECT
    imagery,
    detector,
    class_name,
    parent_class,
    n_seen AS n_objects,
    in_full * factor AS estimated,
    CASE WHEN high > low OR doubt > 0 THEN greatest(lowest, 0) END AS low,
    CASE WHEN high > low OR doubt > 0 THEN highest END AS high,
    count_factor IS NOT NULL AS is_calibrated,
    scored_on AS calibrated_on,
    area_km2
FROM ends
