-- The three features that moved each cluster's gbdt prediction most.
-- rank: 1 for the largest effect.
-- direction: raises or lowers.
SELECT
    survey,
    feature_set,
    cluster_id,
    row_number() OVER (PARTITION BY survey, feature_set, cluster_id ORDER BY abs(shap) DESC, feature) AS rank,
    feature,
    value,
    shap,
    CASE WHEN shap > 0 THEN 'raises' ELSE 'lowers' END AS direction
FROM shap_values
JOIN cluster_features USING (survey, feature_set, cluster_id, feature)
WHERE shap <> 0
QUALIFY rank <= 3
