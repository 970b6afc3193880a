-- The first date on which each flagged patch was flagged. It was destroyed, if at all, by then.
-- first_flagged: The first date with a flag.
-- last_seen_intact: The last date before that on which it was seen and not flagged. NULL means the baseline.
-- share_flagged_since: The share of its seen dates since then that are flagged. It is 1, since a ruin stays a ruin.
-- is_provisional: Whether later images may still revise the first flag.
WITH firsts AS (
    SELECT site, patch_id, min(date) AS first_flagged
    FROM destruction_panel
    WHERE is_destroyed
    GROUP BY site, patch_id
)
SELECT
    site,
    patch_id,
    lon,
    lat,
    first_flagged,
    max(date) FILTER (WHERE date < first_flagged AND NOT is_destroyed) AS last_seen_intact,
    avg(CAST(is_destroyed AS INTEGER)) FILTER (WHERE date >= first_flagged) AS share_flagged_since,
    bool_or(is_provisional) FILTER (WHERE date = first_flagged) AS is_provisional
FROM destruction_panel
JOIN firsts USING (site, patch_id)
GROUP BY site, patch_id, lon, lat, first_flagged
