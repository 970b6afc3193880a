-- Which features move the gbdt predictions most (Ayush et al., Figure 6).
-- importance: The mean size of the feature's SHAP values.
-- share: Its share of all the set's importance.
-- rank: 1 for the most important.
WITH means AS (
    SELECT survey, feature_set, feature, avg(abs(shap)) AS importance
    FROM shap_values
    GROUP BY survey, feature_set, feature
)
SELECT
    *,
    importance / nullif(sum(importance) OVER (PARTITION BY survey, feature_set), 0) AS share,
    row_number() OVER (PARTITION BY survey, feature_set ORDER BY importance DESC, feature) AS rank
FROM means
