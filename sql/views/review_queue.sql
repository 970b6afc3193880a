-- Patches for a person to verify, best first: those newly flagged or, with no labels to learn from, the most changed.
-- first_flagged: The first date with a flag.
-- rank: The place in the site's queue.
WITH latest AS (
    SELECT site, patch_id, date, score, is_destroyed, is_validated
    FROM destruction_panel
    WHERE score IS NOT NULL
    QUALIFY date = max(date) OVER (PARTITION BY site, patch_id)
)
SELECT
    site,
    row_number() OVER (PARTITION BY site ORDER BY score DESC, patch_id) AS rank,
    patch_id,
    first_flagged,
    date,
    score,
    is_validated,
    patches.lon,
    patches.lat,
    geometry
FROM latest
LEFT JOIN first_destruction USING (site, patch_id)
JOIN patches USING (site, patch_id)
WHERE (is_destroyed AND is_provisional) OR is_destroyed IS NULL
ORDER BY score DESC, site, patch_id
