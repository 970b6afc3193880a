-- With a budget for the poorest 10 to 50% of clusters, the share of the truly poorest that each model reaches.
-- budget_share: The share of clusters that the budget covers, and what choosing at random would reach.
-- n_targeted: The clusters that it covers.
-- share_reached: The share of the truly poorest among them. Clusters tied at the edge count in proportion.
WITH richness AS (
    SELECT
        survey,
        feature_set,
        model,
        CASE WHEN higher_is = 'poorer' THEN -1 ELSE 1 END AS direction,
        direction * coalesce(percentile, predicted) AS guess,
        direction * observed AS truth
    FROM loocv_predictions
    JOIN poverty_scores USING (survey, feature_set, model)
),
ranked AS (
    SELECT
        survey,
        feature_set,
        model,
        count(*) OVER (PARTITION BY survey, feature_set, model) AS n,
        rank() OVER (PARTITION BY survey, feature_set, model ORDER BY guess) - 1 AS predicted_poorer,
        count(*) OVER (PARTITION BY survey, feature_set, model, guess) AS predicted_ties,
        rank() OVER (PARTITION BY survey, feature_set, model ORDER BY truth) - 1 AS truly_poorer,
        count(*) OVER (PARTITION BY survey, feature_set, model, truth) AS true_ties
    FROM richness
),
budgeted AS (
    SELECT *, CAST(round(n * budget_share) AS BIGINT) AS n_targeted
    FROM ranked, (SELECT CAST(tenths AS DOUBLE) / 10 AS budget_share FROM range(1, 6) AS budgets(tenths))
)
SELECT
    survey,
    feature_set,
    model,
    budget_share,
    n_targeted,
    sum(
        least(greatest((n_targeted - predicted_poorer) / predicted_ties, 0), 1)
        * least(greatest((n_targeted - truly_poorer) / true_ties, 0), 1)
    ) / n_targeted AS share_reached
FROM budgeted
GROUP BY survey, feature_set, model, budget_share, n_targeted
