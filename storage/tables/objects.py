from ..schema import LAT, LON, Table, geometry, integer, number, text, texts
from .poverty import FEATURE_SET, SURVEY

SOURCE = text("source", "A short name for the file as it was read. object_sets has the file's own.")
KIND = text("kind", "building (any polygon or point), line (a piece of up to about 50 m), or OpenStreetMap's amenity.")

MAPPED_OBJECTS = Table(
    "mapped_objects",
    "Everything in the files of footprints, roads and places that the surveys name. To count, use survey_objects.",
    [],
    [
        SOURCE,
        KIND,
        text("class_name", "The file's class for it, in lower case, or NULL."),
        number("score", "The provider's confidence, or NULL."),
        LON,
        LAT,
        number("area_m2", "A polygon's area."),
        number("length_m", "A piece's length."),
        number("bearing", "Which way a polygon's walls run, in degrees east of north, from 0 to 90."),
    ],
)

OBJECT_SETS = Table(
    "object_sets",
    "The files of each survey's sets of mapped objects, and the ground that each covers.",
    [SURVEY, FEATURE_SET, SOURCE],
    [
        text("file", "The file, as the study spells it."),
        integer("n_rows", "Its rows in mapped_objects."),
        number("min_score", "The lowest confidence that counts."),
        texts("tallied", "The set's features that add up a kind or a class."),
        texts("measured", "Which of area_m2, bearing and score the set's buildings have."),
        geometry("The ground that it covers, as WKB. NULL if it holds nothing."),
    ],
    has_plain_geometry=True,
)

REPEATED_OBJECTS = Table(
    "repeated_objects",
    "The objects that are left out of a set, since another of its files has them too.",
    [],
    [SURVEY, FEATURE_SET, SOURCE, KIND, LON, LAT],
)
