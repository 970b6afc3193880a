"""The credit that each open source requires, and the names by which its files and addresses are known."""

import re
from collections.abc import Iterable

# Each pattern is matched in lower case, with every run of other signs as one space.
CREDITS = {
    r"geoboundaries": "geoBoundaries, Runfola et al. 2020 (CC BY 4.0, or the file's own licence)",
    r"worldpop|[a-z]{3} ppp \d{4}|[a-z]{3} pop \d{4} (cn|uc)": "WorldPop, University of Southampton (CC BY 4.0)",
    r"vnp46\w*|black ?marble": "NASA Black Marble",
    r"vnl|svdnb|viirs nvf|eogdata": "Earth Observation Group, Payne Institute, Elvidge et al. 2021 (CC BY 4.0)",
    r"open ?buildings|[0-9a-f]{3,4} buildings (csv|geojson) gz": "Google Research, Sirko et al. 2021 (CC BY 4.0)",
    r"minedbuildings|globalml\w*|microsoft (building|footprint)s?": "Microsoft's footprints (CDLA Permissive 2.0)",
    r"overture\w*": "© OpenStreetMap contributors, Overture Maps Foundation (ODbL)",
    r"osm|hotosm|openstreetmap|geofabrik": "© OpenStreetMap contributors (ODbL)",
    r"worldcover": (
        "© ESA WorldCover project 2021 / Contains modified Copernicus Sentinel data (2021) processed by ESA "
        "WorldCover consortium (CC BY 4.0)"
    ),
    r"aef|alpha ?earth": (
        "The AlphaEarth Foundations Satellite Embedding dataset is produced by Google and Google DeepMind. (CC BY 4.0)"
    ),
    r"sentinel ?2?|s2[abc]|msil[12][ac]": "Contains modified Copernicus Sentinel data",
    r"landsat|l[cet]0[4-9] l[12][a-z]{2}": "Landsat imagery courtesy of the U.S. Geological Survey",
    r"maxar": "© Maxar (its open data is CC BY-NC 4.0)",
    r"openaerialmap": "OpenAerialMap (CC BY 4.0)",
    r"spacenet": "SpaceNet (CC BY-SA 4.0)",
    r"xview": "xView, Lam et al. 2018 (CC BY-NC-SA 4.0)",
    r"xbd|xview2": "xBD, Gupta et al. 2019 (CC BY-NC-SA 4.0)",
    r"unosat": "UNITAR-UNOSAT",
    r"ucdp|gedevent\w*": "UCDP Georeferenced Event Dataset, Uppsala University (CC BY 4.0)",
    r"acled": "ACLED, Armed Conflict Location & Event Data",
    r"dhs|[a-z]{2}(ge|hr)[0-9][0-9a-z]fl": "The DHS Program, ICF",
    r"lsms": "The World Bank's Living Standards Measurement Study, and the national statistics office",
    r"relative wealth index": "Meta's Relative Wealth Index, Chi et al. 2022 (CC BY-NC 4.0)",
    r"shrug": "SHRUG, Asher et al. 2021 (CC BY-NC-SA 4.0)",
}


def credits_for(names: Iterable[str]) -> list[str]:
    words = [re.sub(r"[^a-z0-9]+", " ", name.lower()) for name in names]
    return [
        credit for pattern, credit in CREDITS.items() if any(re.search(rf"\b({pattern})\b", each) for each in words)
    ]
