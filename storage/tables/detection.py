from ..schema import LAT, LON, Table, geometry, integer, integers, number, text, texts

IMAGERY = text("imagery", "The imagery's name in the study.")
DETECTOR = text("detector", "The detector's name in the study.")
CELL = text("cell", "The square of ground, about 10 km wide, as a zoom-12 quadkey.")
WEIGHTS = text("weights", "The model file's path within the lake. Its name is its hash.")
MIN_SCORE = number("min_score", "The lowest detection score that counts.")

DETECTORS = Table(
    "detectors",
    "Each object detector, trained on the study's labels or loaded from its weights.",
    [DETECTOR],
    [
        WEIGHTS,
        text("architecture", "The network that was trained, or NULL for outside weights."),
        number("pixel_m", "The ground size of a pixel as the detector sees it."),
        number("min_score", "The lowest score that counts: the study's, or the best on labels, or else 0.25."),
        texts("class_names", "Its classes, in the network's order."),
        texts("parent_classes", "The parent of each class, or NULL where it has none."),
        text("skipped", "Training labels and files that were left out, by reason."),
    ],
)

DETECTOR_SCORES = Table(
    "detector_scores",
    "How well each detector finds each class, on whole scenes that it did not train on.",
    [DETECTOR, text("class_name", "The class, or 'all' for the mean over classes (mAP and mAR).")],
    [
        integer("n_objects", "Labelled objects on the scored ground. NULL where there are no labels."),
        integer("n_counted", "Detections at min_score or above on that ground."),
        number("ap50", "Average precision at an overlap (IoU) of 0.5."),
        number("recall", "The share of labelled objects found at any score."),
        number("recall_at_min_score", "The share of labelled objects found at min_score or above."),
        number("precision_at_min_score", "The share of detections at min_score or above that are right."),
        number("count_factor", "Labelled objects for each one counted. NULL unless the class has both."),
        number("factor_low", "The lower end of a 90% interval for that, over such scenes."),
        number("factor_high", "Its upper end."),
        text("scored_on", "test, or validation (held-out ground of the training scenes, which flatters)."),
        MIN_SCORE,
        WEIGHTS,
    ],
)

DETECTIONS = Table(
    "detections",
    "Every object found, once, down to a score of 0.05. Filter on score before counting, or use counted_objects.",
    [],
    [
        IMAGERY,
        DETECTOR,
        CELL,
        text("scene", "The file that the object's centre was seen in."),
        text("class_name", "The object's class."),
        text("parent_class", "The parent of that class, or NULL where it has none."),
        number("score", "The detector's confidence, from 0.05 to 1."),
        LON,
        LAT,
        number("width_m", "The box's width: east to west, unless the box is rotated."),
        number("height_m", "The box's other side."),
        geometry("The box, as WKB."),
        number("weight", "How many objects it stands for: 1 or, in a sample, one over its chance."),
        number("chance", "That its ground was scanned."),
        integer("block", "The block of the cell in which it was drawn by chance, or NULL."),
    ],
)

COVERAGE = Table(
    "coverage",
    "The ground that was observed in each scanned cell. Outside it, no detection means no knowledge.",
    [IMAGERY, DETECTOR, CELL],
    [
        number("area_m2", "The observed area: valid pixels only."),
        text("backend", "The back end and precision that ran the network."),
        WEIGHTS,
        geometry("The observed ground, as WKB. NULL where there is none."),
        text("scan", "full, screened or sampled."),
        number("skipped_m2", "The part of the observed area that the detector did not see."),
        number("share_missed", "The estimated share of a full scan's objects that a screen skipped. Else 0."),
        number("chance", "That a block was scanned: 1, the sample's share, or that of the audit of skipped ground."),
        integers("blocks", "The blocks of a sample, or NULL."),
    ],
)
