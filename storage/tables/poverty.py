from ..schema import LAT, LON, Table, flag, geometry, integer, number, text

SURVEY = text("survey", "The survey's name in the study.")
CLUSTER = text("cluster_id", "The cluster's id in the survey.")
FEATURE_SET = text("feature_set", "DETECTOR.LEVEL.WEIGHTING, a set named in the study, combined, or pixels.")
FEATURE = text("feature", "A class, column or band.")
MODEL = text("model", "gbdt, ridge, lasso, linear, or a baseline.")
PREDICTED = number("predicted", "The prediction, in the target's units.")
LOW = number("low", "The lower end of a 90% interval.")
HIGH = number("high", "The upper end of a 90% interval.")
BELOW_LINE = number("prob_below_line", "The chance that the mean here is under the poverty line. Not a headcount.")
PEARSON = number("pearson_r2", "The squared correlation of predicted and observed: the paper's r².")
R2 = number("r2", "One minus squared error over variance. Unlike pearson_r2, it does not forgive bias.")

SURVEYED_CLUSTERS = Table(
    "surveyed_clusters",
    "Each cluster as the survey gives it, before any feature is looked at. No household row is kept.",
    [SURVEY, CLUSTER],
    [
        LON,
        LAT,
        number("target", "The observed value: from households, the mean per person."),
        integer("n_households", "The households behind it, or NULL for a table of clusters."),
        text("excluded", "Why the cluster is left out of the models, or NULL."),
    ],
)

CLUSTERS = Table(
    "clusters", "Each survey cluster, and why it is left out if it is.", SURVEYED_CLUSTERS.key, SURVEYED_CLUSTERS.values
)

CLUSTER_FEATURES = Table(
    "cluster_features",
    "What lies in the box around each cluster: objects under four weightings, raster means and survey columns.",
    [SURVEY, FEATURE_SET, CLUSTER, FEATURE],
    [
        number("value", "The feature. Objects are scaled up to the whole box. NULL if under half was observed."),
        number("coverage", "The share of the box that was observed. NULL for survey columns."),
    ],
)

_PREDICTION = [
    number("observed", "The survey's value."),
    PREDICTED,
    LOW,
    HIGH,
    BELOW_LINE,
    integer("n_train", "The clusters that this prediction's model was fitted on."),
    text("validation", "leave_one_out, or spatial_blocks (the baselines, and surveys of over 1,000 clusters)."),
]

BASELINE_PREDICTIONS = Table(
    "baseline_predictions",
    "Held-out predictions of the networks that work straight from pixels. They also stand in loocv_predictions.",
    [SURVEY, FEATURE_SET, MODEL, CLUSTER],
    _PREDICTION,
)

LOOCV_PREDICTIONS = Table(
    "loocv_predictions",
    "Each cluster predicted by a model that saw neither it nor any cluster whose box overlaps it.",
    [SURVEY, FEATURE_SET, MODEL, CLUSTER],
    _PREDICTION,
)

POVERTY_SCORES = Table(
    "poverty_scores",
    "How well each feature set and model predicts held-out clusters (Ayush et al., Tables 3 and 4).",
    [SURVEY, FEATURE_SET, MODEL],
    [
        integer("n", "The clusters scored."),
        PEARSON,
        number("pearson_r2_log", "The same on logs. NULL unless the target is fitted on logs."),
        R2,
        number("spearman", "The rank correlation."),
        number("interval_coverage", "The share of clusters inside their 90% interval."),
        _PREDICTION[-1],
        flag("is_headline", "Whether this is the set and model that were fixed in advance."),
    ],
)

SHAP_VALUES = Table(
    "shap_values",
    "Each feature's part in each held-out gbdt prediction, by TreeSHAP on the cluster's own fold model.",
    [SURVEY, FEATURE_SET, CLUSTER, FEATURE],
    [
        number("shap", "The feature's part, on the fitted scale: logs, for a target that is an amount."),
        number("base_value", "The prediction before any feature. With all the parts it sums to the prediction."),
    ],
)

ABLATIONS = Table(
    "ablations",
    "The held-out gbdt scores when one feature is set to zero at test time, without refitting.",
    [SURVEY, FEATURE_SET, FEATURE],
    [PEARSON, R2, number("pearson_r2_drop", "How far pearson_r2 falls without the feature.")],
)

SHAP_INTERACTIONS = Table(
    "shap_interactions",
    "How the ten leading features of the headline set act together, for dependence plots.",
    [SURVEY, FEATURE_SET, CLUSTER, FEATURE, text("other_feature", "The second feature; the same for a main effect.")],
    [number("interaction", "The SHAP interaction value, on the fitted scale.")],
)

THRESHOLD_SWEEP = Table(
    "threshold_sweep",
    "The gbdt scores on parent counts, and the mean counts, at each detection threshold.",
    [SURVEY, FEATURE_SET, number("min_score", "The lowest detection score that counts."), FEATURE],
    [number("mean_count", "The class's mean count per cluster."), PEARSON, R2],
)

POVERTY_MAP = Table(
    "poverty_map",
    "Predictions for boxes that tile the map's area, from the headline model fitted on all clusters.",
    [SURVEY, FEATURE_SET, text("box_id", "The box's row and column.")],
    [
        LON,
        LAT,
        text("area_name", "The named area that holds most of the box."),
        PREDICTED,
        LOW,
        HIGH,
        BELOW_LINE,
        flag("is_extrapolated", "Whether the box is unlike any training cluster. NULL where it was not observed."),
        number("population", "The people in the box, where a population raster is given."),
        geometry("The box, as WKB."),
    ],
    has_plain_geometry=True,
)

POVERTY_AREAS = Table(
    "poverty_areas",
    "The map's mean over each named area, by population where a raster is given, else by area.",
    [SURVEY, FEATURE_SET, text("area_name", "The area's name.")],
    [
        PREDICTED,
        number("low", "The mean of the boxes' lower ends: as wide as if all their errors went one way."),
        number("high", "The mean of the boxes' upper ends."),
        integer("n_boxes", "The boxes that touch the area."),
        text("weighted_by", "population or area."),
        number("population", "The people in the area, where a population raster is given."),
        number("share_observed", "The share of the weight that has a prediction. Under half, the mean is NULL."),
        number("share_extrapolated", "The share of that in boxes unlike any training cluster."),
    ],
)
