from dataclasses import replace

from ..schema import LAT, LON, Column, Table, flag, geometry, integer, number, text

SURVEY = text("survey", "The survey's name in the study.")
CLUSTER = text("cluster_id", "The cluster's id in the survey.")
FEATURE_SET = text("feature_set", "DETECTOR.LEVEL.WEIGHTING, a set named in the study, combined, or pixels.")
FEATURE = text("feature", "A class, column or band.")
MODEL = text("model", "spatial, gbdt, ridge, lasso, linear, or a baseline.")
PREDICTED = number("predicted", "The prediction, in the target's units.")
LOW = number("low", "The lower end of a 90% interval.")
HIGH = number("high", "The upper end of a 90% interval.")
BELOW_LINE = number("prob_below_line", "The chance that the mean here is under the poverty line. Not a headcount.")
PEARSON = number(
    "pearson_r2", "The squared correlation of predicted and observed: the paper's r². 0 if they run against each other."
)
R2 = number("r2", "One minus squared error over variance. Unlike pearson_r2, it does not forgive bias.")

SURVEYED_CLUSTERS = Table(
    "surveyed_clusters",
    "Each cluster as the survey gives it, before any feature is looked at. No household row is kept.",
    [SURVEY, CLUSTER],
    [
        LON,
        LAT,
        number("target", "The observed value: from households, the mean per person."),
        number(
            "weight", "The people that it stands for, from the survey's weights. 1 where a table of clusters has none."
        ),
        integer("n_households", "The households behind it, or NULL for a table of clusters."),
        text("hold_out", "Its value in the column that the study holds out by, or NULL."),
        text("excluded", "Why the cluster is left out of the models, or NULL."),
    ],
)

CLUSTERS = Table(
    "clusters", "Each survey cluster, and why it is left out if it is.", SURVEYED_CLUSTERS.key, SURVEYED_CLUSTERS.values
)

CLUSTER_FEATURES = Table(
    "cluster_features",
    "What lies in the box around each cluster: detections, mapped objects, rasters and survey columns.",
    [SURVEY, FEATURE_SET, CLUSTER, FEATURE],
    [
        number("value", "The feature. Objects are scaled up to the whole box. NULL if under half was observed."),
        number("coverage", "The share of the box that was observed. NULL for survey columns."),
        number("low", "For a count from sampled imagery, the lower end of its 90% interval. Else NULL."),
        number("high", "Its upper end."),
    ],
)

CLUSTER_SURROUNDINGS = Table(
    "cluster_surroundings",
    "Each raster's mean in a box a third as wide and in one twice as wide, which the model `spatial` reads too.",
    [SURVEY, FEATURE_SET, CLUSTER, text("feature", "The band, then `near` or `wide`.")],
    [number("value", "The mean of the part that was observed."), number("coverage", "That part's share of the box.")],
)

SURVEY_COLUMNS = Table(
    "survey_columns",
    "The survey's own columns, such as its regions. From households, only those that no cluster varies in.",
    [SURVEY, CLUSTER, text("column_name", "As the file spells it.")],
    [
        text("value", "The cell, or its label in a Stata or SPSS file."),
        number("number", "The cell, if it is a number."),
    ],
)

_PREDICTION = [
    number("observed", "The survey's value."),
    PREDICTED,
    LOW,
    HIGH,
    BELOW_LINE,
    number(
        "percentile", "Its place, from 0 to 1, among all that its own fold's model predicts. Rank clusters by this."
    ),
    integer("n_train", "The clusters that this prediction's model was fitted on."),
    text("validation", "leave_one_out; held_out_groups; or spatial_blocks, for baselines and over 1,000 clusters."),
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
        number("r2_low", "The lower end of a 90% interval for r2."),
        number("r2_high", "Its upper end."),
        number("spearman", "The rank correlation of observed and percentile."),
        number("interval_coverage", "The share of clusters inside their 90% interval."),
        _PREDICTION[-1],
        flag("is_headline", "Whether this is the set and model that were fixed in advance."),
        text("target_name", "The column that was predicted."),
        text("higher_is", "What a higher target means: richer or poorer."),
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


def _with_ends(column: Column) -> list[Column]:
    low, high = f"The lower end of a 90% interval for {column.name}.", "Its upper end."
    return [
        column,
        replace(column, name=f"{column.name}_low", description=low),
        replace(column, name=f"{column.name}_high", description=high),
    ]


POVERTY_MAP = Table(
    "poverty_map",
    "Predictions for the boxes that tile the map's area, or for its points, from the headline model on all clusters.",
    [SURVEY, FEATURE_SET, text("box_id", "The box's row and column, or the point's id.")],
    [
        LON,
        LAT,
        text("area_name", "The named area that holds most of the box."),
        number("predicted", "The mean among the box's people, in the target's units."),
        number("low", "The lower end of a 90% interval for what a cluster here would show."),
        number("high", "Its upper end."),
        BELOW_LINE,
        number("poverty_rate", "The share of the box's people who are poor, from 0 to 1, where that can be told."),
        number("predicted_from_features", "The prediction without the clusters nearby, which gives none of them away."),
        flag("is_extrapolated", "Whether the box is unlike any training cluster. NULL where it was not observed."),
        number("population", "The people in the box, where they are given."),
        geometry("The box or point, as WKB."),
    ],
    has_plain_geometry=True,
)

POVERTY_AREAS = Table(
    "poverty_areas",
    "How poor each named area is: our estimate from the map and the survey together, beside the survey's own.",
    [SURVEY, FEATURE_SET, text("area_name", "The area's name, with its id if another has the same.")],
    [
        text("area_id", "Its value in the column `map.id`, or else its name."),
        flag("is_headline", "Whether this is the feature set to quote: the headline one, if it maps the areas."),
        number("predicted", "The mean among its people, in the target's units."),
        LOW,
        HIGH,
        *_with_ends(number("poverty_rate", "The share of its people who are poor, from 0 to 1.")),
        *_with_ends(number("poverty_gap", "The mean shortfall from the line, as a share of it, with 0 for the rest.")),
        *_with_ends(number("n_poor", "The poor: poverty_rate times population.")),
        text("why_no_rate", "Why the survey cannot give a rate, or NULL."),
        *_with_ends(integer("rank", "1 for the poorest: by poverty_rate where there is one, else by predicted.")),
        integer("n_clusters", "The survey's clusters in the area."),
        *_with_ends(number("direct", "The survey's own weighted mean. With one cluster, it has no interval.")),
        number("direct_se", "Its standard error, as R's `svyby` gives it."),
        *_with_ends(number("direct_rate", "The survey's own poverty rate.")),
        flag("is_benchmarked", "Whether it is among areas that together agree with the survey's national figures."),
        integer("n_boxes", "The boxes that touch the area, or its points."),
        text("weighted_by", "population or, where that is not given, area or points."),
        number("population", "The people in the area, where they are given."),
        number("share_observed", "The share of the weight that has a prediction. Under half, our estimates are NULL."),
        number("share_extrapolated", "The share of that in boxes unlike any training cluster."),
        geometry("Its outline, as WKB. NULL for points that were gathered by name."),
    ],
    has_plain_geometry=True,
)

POVERTY_TOTALS = Table(
    "poverty_totals",
    "All the estimated areas together. Their errors partly cancel, so their intervals must not be added up.",
    [SURVEY, FEATURE_SET],
    [
        flag("is_headline", "Whether this is the feature set to quote."),
        integer("n_areas", "The areas that have an estimate."),
        number("population", "Their people, where they are given."),
        number("predicted", "The mean among them. NULL unless a population or the survey says where people live."),
        LOW,
        HIGH,
        *_with_ends(number("poverty_rate", "The share who are poor, from 0 to 1.")),
        *_with_ends(number("n_poor", "The poor: poverty_rate times population.")),
        number("poverty_line", "The line that they are under, in the target's units."),
    ],
)
