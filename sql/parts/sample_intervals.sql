/* Adds a 90% interval to `sums` (n_seen, in_full, unseen, variance, one_object). What was not seen has a gamma
   distribution (Fay and Feuer 1997). Its upper end allows for one more object, so that finding none proves nothing, or
   for one more usual block. The quantiles are Wilson and Hilferty's. */
shapes AS (
    SELECT
        *,
        greatest(one_object, variance / nullif(unseen, 0)) AS one_more,
        sqrt(variance) / nullif(3 * unseen, 0) AS lower,
        sqrt(variance + one_more ** 2) / nullif(3 * (unseen + one_more), 0) AS upper
    FROM sums
),
intervals AS (
    SELECT
        *,
        least(in_full, n_seen + coalesce(unseen * greatest(1 - lower ** 2 - 1.645 * lower, 0) ** 3, 0)) AS low,
        greatest(in_full, n_seen + coalesce((unseen + one_more) * (1 - upper ** 2 + 1.645 * upper) ** 3, 0)) AS high
    FROM shapes
)
