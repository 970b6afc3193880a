-- Destruction on each date beside the deaths reported at the site since its baseline.
-- n_events: The events placed at the site, after the baseline and up to the date.
-- deaths: The deaths that they report. NULL if the file gives none.
WITH sites AS (
    SELECT site, count(deaths) > 0 AS has_deaths FROM site_events GROUP BY site
)
SELECT
    timeline.site,
    timeline.date,
    n_flagged,
    share_flagged,
    estimated_destroyed,
    count(events.date) AS n_events,
    CASE WHEN has_deaths THEN coalesce(sum(events.deaths), 0) END AS deaths
FROM destruction_timeline AS timeline
JOIN sites ON sites.site = timeline.site
LEFT JOIN site_events AS events
    ON events.site = timeline.site AND events.is_at_site AND events.is_after_baseline AND events.date <= timeline.date
GROUP BY timeline.site, timeline.date, n_flagged, share_flagged, estimated_destroyed, has_deaths
