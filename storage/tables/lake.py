from ..schema import Table, date, flag, geometry, integer, integers, number, numbers, text, texts

SCENES = Table(
    "scenes",
    "Every scene of the study, with where it lies and how its bands are read.",
    [
        text("source", "The section that lists it: imagery.NAME or sites.NAME."),
        text("scene", "The file's path, as the study spells it. With a file for each band, the first's."),
    ],
    [
        text("content_hash", "A hash of its files and their sidecars."),
        date("date", "The date in its path, if any."),
        text("crs", "Its coordinate reference system."),
        numbers("transform", "The six coefficients from pixels to that system."),
        integer("width_px", "Its width in pixels."),
        integer("height_px", "Its height in pixels."),
        number("pixel_m", "The ground size of its pixels."),
        integers("bands", "The bands read as red, green and blue, or as grey."),
        numbers("stretch", "Each band's value for black, then for white. NULL for 8-bit files."),
        text("error", "Why it cannot be read, or NULL."),
        geometry("Its footprint, as WKB."),
        text("bands_from", "What says which bands those are: study, tags, band numbers or position."),
        texts("band_files", "The files of those bands, where each has its own. Else NULL."),
        texts("mask_files", "The rasters that mark its clouds, or NULL."),
        integer("alpha_band", "A band of transparency that the file's own mask leaves out, or NULL."),
        numbers("fills", "Values that are read as no data though the file does not tag them, or NULL."),
        flag("stretch_skips_cloud", "Whether masked pixels were left out of the stretch."),
        flag("was_8_bit", "Whether it is an 8-bit image that was saved in a wider type, and is read as it was."),
        number("shorter_side_m", "The shorter side of its pixels, where pixel_m is the longer."),
    ],
    has_plain_geometry=True,
)

PARTITIONS = Table(
    "partitions",
    "Whether each partition of each table is up to date, as of the last command or sensor tick.",
    [text("table_name", "The table."), text("key", "The partition's key, as Dagster shows it.")],
    [
        text("state", "fresh, stale, missing, failed, or orphaned (no longer in the study)."),
        text("reason", "Why it is not fresh, or NULL."),
        text("made_by", "The version of earthtally that made its rows. NULL if there are none, or before 0.2.0."),
    ],
)

REPORT = Table(
    "report",
    "The offline HTML page of answers, maps and figures.",
    [text("file", "Its path within the lake.")],
    [integer("size_bytes", "Its size.")],
)

REPORT_MAPS = Table(
    "report_maps", "The report's maps, as pictures for slides.", [text("file", "Its path within the lake.")], []
)
