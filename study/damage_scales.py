"""The classes of damage, and the scales that number them."""

from typing import Literal

Damage = Literal["destroyed", "severe", "moderate", "possible", "none", "other"]

# From the domains of UNOSAT's geodatabases. 8 is destroyed in a demolition zone, and 12 to 14 vary by release.
UNOSAT: dict[str, Damage] = {"1": "destroyed", "2": "severe", "3": "moderate", "4": "possible", "6": "none"}
UNOSAT |= {"8": "destroyed", "15": "none"}
UNOSAT |= {str(code): "other" for code in (5, 7, 9, 10, 11, 12, 13, 14)}
XBD: dict[str, Damage] = {"1": "none", "2": "moderate", "3": "severe", "4": "destroyed"}
SCALES = {"unosat": UNOSAT, "xbd": XBD}
