from ..schema import Table, flag, integer, number, text

_PREDICTOR = [
    text("audit", "The audit's name in the study."),
    text("model", "The model audited: one of ours, a prediction column, a map, or FEATURE_SET.MODEL."),
    text("outcome", "The observed column."),
]
_TEST = [*_PREDICTOR, text("group_name", "The group, as the study spells it.")]
FOLD = integer("fold", "The third of the regions that the place was held out with. 0 for given predictions.")
RANKED = flag("is_ranked", "Whether the model has other units than the outcome, so that percentiles are compared.")

AUDIT_PREDICTIONS = Table(
    "audit_predictions",
    "The predictions under audit, each from a model that did not see the place.",
    [*_PREDICTOR, text("unit_id", "The place's id.")],
    [
        FOLD,
        number("observed", "The observed value."),
        number("predicted", "The prediction. If it is ranked and runs against the outcome, its sign is turned."),
        RANKED,
    ],
)

AUDIT_SCORES = Table(
    "audit_scores",
    "How well each audited model predicts (Kondmann and Zhu, Table 2), in each fold and over all.",
    [*_PREDICTOR, integer("fold", "The fold, or NULL for all folds together.")],
    [
        integer("n", "The places scored."),
        number("r2", "One minus squared error over variance."),
        number("rmse", "The root of the mean squared error."),
        number("mean_residual", "The mean of predicted minus observed."),
    ],
)

MATCHED_PAIRS = Table(
    "matched_pairs",
    "Each place in a group, beside its most similar place outside it.",
    [*_TEST, text("treated_id", "The place in the group."), text("control_id", "Its match outside the group.")],
    [
        FOLD,
        number("weight", "The pair's share of the treated place: tied controls split it."),
        number("distance", "How far apart the two are, in standard deviations."),
        number("treated_residual", "Predicted minus observed, for the place in the group."),
        number("control_residual", "The same for its match; the mean, where the row stands for several."),
        integer("n_controls", "1, unless over 32 controls tie: then one row, under the first id, stands for all."),
    ],
)

FAIRNESS_GAPS = Table(
    "fairness_gaps",
    "Whether a model errs differently for a group than for like places outside it (Kondmann and Zhu, Table 3).",
    _TEST,
    [
        integer("n_treated", "The group's places that were matched."),
        integer("n_dropped", "The group's places with no control in their fold, or none within the caliper."),
        number("effective_controls", "How many equally used controls would carry the same information."),
        number("gap", "The group's mean residual less its matches', corrected by regression. In the outcome's units."),
        number("std_error", "Its error, from leaving out one spatial block at a time."),
        number("low", "The lower end of a 95% interval."),
        number("high", "The upper end of a 95% interval."),
        number("p_value", "For a gap of zero. NULL where no test is possible."),
        number("p_holm", "The same, adjusted for all tests of this audit."),
        integer("n_blocks", "The spatial blocks behind the error."),
        flag("is_comparable", "Whether the groups overlap enough for the gap to be read as bias."),
        text("reason", "Why the groups cannot be compared or tested, or NULL."),
        number("calibration_gap", "The gap among places with the same prediction, rather than the same outcome."),
        number("calibration_low", "The lower end of its 95% interval."),
        number("calibration_high", "The upper end of its 95% interval."),
        number("raw_gap", "The paper's gap: the plain mean difference."),
        number("abadie_imbens_se", "The error of raw_gap by Abadie and Imbens, with one variance for all places."),
        number("abadie_imbens_robust_se", "The same, with each place's variance from its nearest neighbour."),
        number("t_test_p", "The paper's test, which finds bias too often."),
        number("mann_whitney_p", "The paper's rank test, with the same fault."),
        text("summary", "The verdict in plain words."),
        text("calibration_summary", "The calibration gap in a plain sentence."),
        flag("is_biased", "The verdict: whether bias is shown between comparable groups. NULL if it cannot be tested."),
        number("bias_low", "The least that the group's predictions may really be shifted, with 95% confidence."),
        number("bias_high", "The most."),
        number("bias_p_value", "For no shift: that of the weaker gap, or of the gap corrected for noise."),
        number("bias_p_holm", "The same, adjusted for all tests of this audit."),
        flag("is_noise_corrected", "Whether the outcome's standard errors were known, and allowed for."),
        number("noise_to_explain", "The outcome's standard error at which a fair model would show this gap."),
        text("group_column", "The column, where each of its categories is tested. Else NULL."),
        number("joint_p_value", "For no shift in any of that column's categories."),
        number("n_poorest", "The group's places among the poorest fifth, as observed."),
        number("share_missed", "The share of those that are not among the model's poorest fifth."),
        number("missed_low", "The lower end of its 95% interval."),
        number("missed_high", "The upper end of its 95% interval."),
        number("share_missed_of_others", "The same share for the places outside the group."),
        text("cost_summary", "Those shares in a plain sentence."),
        RANKED,
        flag("is_headline", "False for a survey's models other than its headline one."),
        text("group_places", "The group in words, such as: places where setting is rural."),
        text("higher_is", "What a higher outcome was taken to mean: richer or poorer."),
    ],
)

COVARIATE_BALANCE = Table(
    "covariate_balance",
    "How alike the group and its controls are, before and after matching.",
    [*_TEST, text("covariate", "A column of match_on.")],
    [
        number("smd_before", "The group's mean less all other places', in pooled standard deviations."),
        number("smd_after", "The same against the matched controls. Under 0.25 is usually taken as balanced."),
        number("overlap", "The share of the group's places within the range of the other places."),
        integer("controls_used", "The distinct controls in any pair."),
        number("max_reuse", "The total weight of the most used control."),
    ],
)
