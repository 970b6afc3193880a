from ..schema import LAT, LON, Table, blob, date, flag, geometry, integer, number, text

SITE = text("site", "The site's name in the study.")
SITE_OR_ALL = text("site", "The site's name in the study, or 'all' for the sites pooled.")
DATE = date("date", "The image's date.")
PATCH = text("patch_id", "The patch's column and row on the site's UTM grid.")
SPLIT = text("split", "train or test. NULL where the patch is never labelled.")
AT_BASELINE = flag("was_destroyed_at_baseline", "Whether it held a destroyed building before the baseline image.")
CNN_SCORE = number("cnn_score", "The network's score, from a network that did not train on the patch.")
MODEL_ID = text("model_id", "The hash of the model that scored it.")
STAGE = text("stage", "cnn, or smoothed (after the forest).")
BUILDING = text("building_id", "The file's id for it, or else its row. A ruin on no footprint is point-N.")
COUNTS = [
    number("buildings_destroyed", "Since the baseline, known or estimated. NULL where there is no evidence."),
    number("buildings_low", "The lower end of a 90% interval."),
    number("buildings_high", "Its upper end."),
    number("people", "Those who lived in them. NULL without a population raster."),
    flag("is_known", "Whether nothing in the count is estimated, so that its interval has no width."),
    number("share_observed", "The share of the ground that was seen clearly, or assessed, on the date."),
]

DAMAGE_LABELS = Table(
    "damage_labels",
    "Each point of UNOSAT's files at each assessment that classed it, whether imaged or not.",
    [],
    [
        SITE,
        LON,
        LAT,
        date("date", "The assessment's date."),
        text("damage", "destroyed, severe, moderate, possible, none or other."),
        integer("release", "Which entry of the site's damage list it came from, counted from 0."),
    ],
)

PATCHES = Table(
    "patches",
    "The squares of ground that each site is cut into, and what the assessments say of each.",
    [SITE, PATCH],
    [
        LON,
        LAT,
        text("crs", "The UTM zone of the site's grid."),
        integer("grid_column", "The patch's column, eastwards."),
        integer("grid_row", "The patch's row, southwards."),
        text("block_id", "The block of 8 × 8 patches that it lies in."),
        SPLIT,
        integer("fold", "For a training patch, the one of three networks that did not train on it."),
        date("intact_until", "The last assessment, or verdict, at which it held no new ruin."),
        date("destroyed_by", "The first at which it held one."),
        AT_BASELINE,
        flag("is_no_analysis", "Whether it lies in a zone that the assessments left out."),
        geometry("The patch, as WKB."),
        number("review_chance", "Where a verdict labels it for training, its chance of being reviewed. Else NULL."),
    ],
    has_plain_geometry=True,
)

PATCH_NETWORKS = Table(
    "patch_networks",
    "The networks that compare a patch with its baseline, trained on all labelled sites.",
    [text("weights", "The file's path within the lake.")],
    [text("architecture", "resnet18 or cnn."), text("settings", "The settings that it was built with, as JSON.")],
)

PATCH_SCORES = Table(
    "patch_scores",
    "The first stage: the network's score for each patch on each date after the baseline.",
    [SITE, DATE, PATCH],
    [
        CNN_SCORE,
        text("backend", "The back end and precision that ran the network."),
        blob("spot_scores", "Where in the patch, row by row: a signed byte for each spot, in eighths of log odds."),
    ],
)

DESTRUCTION_MODELS = Table(
    "destruction_models",
    "The whole kept model: networks, smoothing forest, calibration and cutoff.",
    [MODEL_ID],
    [
        text("weights", "The file's path within the lake. Copy it out and name it in destruction.weights to keep it."),
        number("cutoff", "The score from which a patch is flagged. NULL if there were no labels to learn from."),
    ],
)

DESTRUCTION_PANEL = Table(
    "destruction_panel",
    "Each patch on each date after the baseline: its label, its scores and whether it is flagged.",
    [SITE, DATE, PATCH],
    [
        LON,
        LAT,
        SPLIT,
        integer("label", "1 if it held a ruin that is new since the baseline, 0 if none, NULL if unknown."),
        CNN_SCORE,
        number("score", "The chance of that, which never falls. With no labels, only a rank. NULL if unseen."),
        flag("is_destroyed", "Whether score reaches the cutoff. NULL if unseen, or if there is no cutoff."),
        AT_BASELINE,
        flag("is_provisional", "Whether later images will still revise the score: the last two dates."),
        flag("is_validated", "Whether the site has test patches of both classes to judge the model by."),
        MODEL_ID,
    ],
)

DESTRUCTION_SCORES = Table(
    "destruction_scores",
    "How well each stage does on test patches, on the dates that hold both classes (Mueller et al., Table 1).",
    [SITE_OR_ALL, STAGE],
    [
        integer("n", "The test patches times dates scored."),
        integer("n_dates", "The dates that hold both classes."),
        number("share_destroyed", "The share of those that are destroyed: the average precision of chance."),
        number("auc", "The area under the ROC curve."),
        number("ap", "Average precision at the site's own class balance. The headline."),
        number("ap_balanced", "Average precision as if the classes were equally common."),
        number("ap_as_newest", "Average precision with later dates hidden, as they are for the newest image."),
        number("precision", "The share of flagged patches that are destroyed. Smoothed stage only."),
        number("recall", "The share of destroyed patches that are flagged. Smoothed stage only."),
        number("false_alarm_rate", "The share of intact test patches flagged on dates that hold only intact labels."),
    ],
)

PRECISION_RECALL = Table(
    "precision_recall",
    "The precision-recall curves behind destruction_scores.",
    [SITE_OR_ALL, STAGE, number("recall", "The share of destroyed patches found.")],
    [
        number("precision", "The precision at the first threshold that reaches that recall."),
        number("precision_balanced", "The same as if the classes were equally common."),
    ],
)

DESTRUCTION_TIMELINE = Table(
    "destruction_timeline",
    "How much of each site is destroyed on each date. A count of flags is not a count of ruins, so both are here.",
    [SITE, DATE],
    [
        integer("n_observed", "The patches seen on the date."),
        integer("n_flagged", "Those of them flagged as destroyed."),
        number("share_flagged", "Their share."),
        number("estimated_destroyed", "Patches with a new ruin, known or estimated. NULL with no labels or verdicts."),
        number("low", "The lower end of a 90% interval."),
        number("high", "The upper end of a 90% interval."),
        integer("n_destroyed_at_baseline", "The patches that held a ruin before the baseline."),
        number("precision", "The cutoff's precision on the site's test patches."),
        number("recall", "The cutoff's recall on the site's test patches."),
        flag("is_provisional", "Whether later images will still revise the row."),
        flag("is_validated", "Whether the site has test patches of both classes to judge the model by."),
        integer("n_known", "The patches that an assessment or a verdict has found destroyed by then."),
        *COUNTS,
    ],
)

DESTRUCTION_AREAS = Table(
    "destruction_areas",
    "How many buildings are destroyed in each district on each date, and how many people lived in them.",
    [SITE, DATE, text("area_id", "The district's id, or else its name.")],
    [
        text("area_name", "Its name."),
        integer("n_buildings", "Its footprints on the site's ground. NULL without footprints."),
        *COUNTS,
        geometry("The district, as WKB."),
    ],
    has_plain_geometry=True,
)

SITE_BUILDINGS = Table(
    "site_buildings",
    "The footprints on each site's ground.",
    [SITE, BUILDING],
    [LON, LAT, number("area_m2", "Its area."), geometry("The footprint, as WKB.")],
    has_plain_geometry=True,
)

BUILDING_DAMAGE = Table(
    "building_damage",
    "Each footprint, and each assessed ruin that lies on none: how likely it is destroyed, and since when.",
    [SITE, BUILDING],
    [
        LON,
        LAT,
        number("score", "Its chance of being destroyed since the baseline, by the images alone. NULL if never seen."),
        date("first_destroyed", "The date by which it was destroyed, by the assessments or else the images. Or NULL."),
        flag("is_assessed", "Whether an assessment looked at it."),
        date("destroyed_by", "The first assessment that found it destroyed, be that before the baseline."),
        number("people", "The people who lived in it, by its share of the built area around it."),
        geometry("The footprint or the assessment's point, as WKB."),
    ],
    has_plain_geometry=True,
)

VERDICTS = Table(
    "verdicts",
    "What reviewers said of patches.",
    [SITE, DATE, PATCH],
    [
        text("verdict", "destroyed, intact or unsure."),
        number("buildings", "How many buildings were destroyed, where the reviewer said."),
        text("round", "The review page that it was given on."),
        number("chance", "That the patch was reached in that round. NULL if it was not drawn by the page."),
    ],
)

REVIEW_SAMPLE = Table(
    "review_sample",
    "The patches on each site's review page, in its order. However far a reviewer gets, they are a sample.",
    [SITE, integer("place", "Its place on the page, from 1.")],
    [
        PATCH,
        DATE,
        text("round", "Names this page's draw."),
        number("weight", "How much it is worth a look."),
        number("reach", "If the reviewer stops after this one, each patch's chance is its weight times this, up to 1."),
    ],
)

REVIEW_PAGES = Table(
    "review_pages",
    "Each site's offline page for judging patches.",
    [SITE, text("file", "Its path within the lake.")],
    [],
)

SITE_EVENTS = Table(
    "site_events",
    "Each event of a site's file, and what it can be used for.",
    [],
    [
        SITE,
        date("date", "The event's date, or the first day of its range."),
        LON,
        LAT,
        number("deaths", "The deaths reported."),
        flag("is_at_site", "Whether it is placed at the site, at least to the town."),
        flag("is_after_baseline", "Whether any of its days came after the baseline."),
        text("patch_id", "The patch that it struck, if it is placed that precisely."),
        text("excluded", "Why it is not a patch-level event, or NULL."),
        date("date_end", "The last day of its range. Its deaths are spread evenly over the days."),
        date("counted_from", "Its first day after the baseline, or NULL if it has none."),
    ],
)

EVENT_STUDY = Table(
    "event_study",
    "How a patch's score moves around an event in it, beside patches not yet struck (Mueller et al., Figure 5).",
    [
        SITE,
        text("outcome", "score or cnn_score. Smoothing over later dates leaks into the leads of score."),
        integer("event_time", "Images since the event, from -5 to 5 and later. NULL if nothing could be estimated."),
    ],
    [
        number("estimate", "The change against the images before the fifth lead, or the earliest lead seen."),
        number("std_error", "Its error, allowing for events that share a block."),
        number("low", "The lower end of a 95% interval."),
        number("high", "The upper end of a 95% interval."),
        number("p_value", "For a change of zero."),
        integer("n_events", "The patches with a usable event."),
        text("reason", "Why there is no estimate, or NULL."),
    ],
)
