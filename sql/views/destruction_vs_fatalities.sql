-- Destruction on each date beside the deaths reported at the site since its baseline.
-- n_events: The events placed at the site, after the baseline and up to the date.
-- deaths: The deaths that they report. An event with a range of dates counts for its days so far. NULL if the file gives none.
WITH sites AS (
    SELECT site, count(deaths) > 0 AS has_deaths FROM site_events GROUP BY site
),
events AS (
    SELECT
        site,
        coalesce(counted_from, date) AS first_day,
        coalesce(date_end, date) AS last_day,
        deaths,
        coalesce(date_end, date) - date + 1 AS days
    FROM site_events
    WHERE is_at_site AND is_after_baseline
)
SELECT
    timeline.site,
    timeline.date,
    n_flagged,
    share_flagged,
    estimated_destroyed,
    count(first_day) AS n_events,
    CASE WHEN has_deaths THEN
        coalesce(round(sum(events.deaths * (least(last_day, timeline.date) - first_day + 1) / days), 6), 0)
    END AS deaths
FROM destruction_timeline AS timeline
JOIN sites ON sites.site = timeline.site
LEFT JOIN events ON events.site = timeline.site AND first_day <= timeline.date
GROUP BY timeline.site, timeline.date, n_flagged, share_flagged, estimated_destroyed, has_deaths
