"""How assessments spell the classes of damage."""

import re

from ..study.damage_scales import Damage
from .spellings import word_key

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
