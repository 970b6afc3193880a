"""The classes of damage, and how assessments spell and number them."""

import re
from typing import Literal

from .spellings import word_key

Damage = Literal["destroyed", "severe", "moderate", "possible", "none", "other"]

# From the domains of UNOSAT's geodatabases. 8 is destroyed in a demolition zone, and 12 to 14 vary by release.
UNOSAT: dict[str, Damage] = {"1": "destroyed", "2": "severe", "3": "moderate", "4": "possible", "6": "none"}
UNOSAT |= {"8": "destroyed", "15": "none"}
UNOSAT |= {str(code): "other" for code in (5, 7, 9, 10, 11, 12, 13, 14)}
XBD: dict[str, Damage] = {"1": "none", "2": "moderate", "3": "severe", "4": "destroyed"}
SCALES = {"unosat": UNOSAT, "xbd": XBD}

NOT_ASSESSED = re.compile(r"not? (assessed|analy[sz]ed|data)|un ?classified|unknown")
WORDS: dict[str, Damage] = {
    r"(completely |totally )?destroyed( building| structure| \(?demolition zone\)?)?": "destroyed",
    r"(severe(ly)?|major|highly|heavily)( damaged?)?": "severe",
    r"(moderate(ly)?|minor)( damaged?)?|negligible to slight damage": "moderate",
    r"possibl[ey]( damaged?)?": "possible",
    r"no( visible)? damage|undamaged|not (damaged|affected)|intact|none": "none",
    r".*(crater|demoli(tion|shed)|phosphorus|tank passage).*|possible damage from adjacent.*": "other",
    r"damaged?|other|razed area|lava flow|hot ?spot|burn(ed|t) area": "other",
}


def class_of_words(spelling: str) -> Damage | None:
    words = word_key(spelling)
    return next((name for pattern, name in WORDS.items() if re.fullmatch(pattern, words)), None)
