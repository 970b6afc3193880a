"""The classes of xView (Lam et al. 2018), under the ten parents that Ayush et al. use."""

# Six classes have no parent, and a parent-level detector leaves them out.
FAMILIES: dict[str | None, dict[int, str]] = {
    "Fixed-wing Aircraft": {11: "Fixed-wing Aircraft", 12: "Small Aircraft", 13: "Cargo Plane"},
    None: {
        15: "Helicopter",
        86: "Storage Tank",
        89: "Shipping container lot",
        91: "Shipping Container",
        93: "Pylon",
        94: "Tower",
    },
    "Passenger Vehicle": {17: "Passenger Vehicle", 18: "Small Car", 19: "Bus"},
    "Truck": {
        20: "Pickup Truck",
        21: "Utility Truck",
        23: "Truck",
        24: "Cargo Truck",
        25: "Truck w/Box",
        26: "Truck Tractor",
        27: "Trailer",
        28: "Truck w/Flatbed",
        29: "Truck w/Liquid",
    },
    "Engineering Vehicle": {
        32: "Crane Truck",
        53: "Engineering Vehicle",
        54: "Tower crane",
        55: "Container Crane",
        56: "Reach Stacker",
        57: "Straddle Carrier",
        59: "Mobile Crane",
        60: "Dump Truck",
        61: "Haul Truck",
        62: "Scraper/Tractor",
        63: "Front loader/Bulldozer",
        64: "Excavator",
        65: "Cement Mixer",
        66: "Ground Grader",
    },
    "Railway Vehicle": {
        33: "Railway Vehicle",
        34: "Passenger Car",
        35: "Cargo Car",
        36: "Flat Car",
        37: "Tank car",
        38: "Locomotive",
    },
    "Maritime Vessel": {
        40: "Maritime Vessel",
        41: "Motorboat",
        42: "Sailboat",
        44: "Tugboat",
        45: "Barge",
        47: "Fishing Vessel",
        49: "Ferry",
        50: "Yacht",
        51: "Container Ship",
        52: "Oil Tanker",
    },
    "Building": {
        71: "Hut/Tent",
        72: "Shed",
        73: "Building",
        74: "Aircraft Hangar",
        76: "Damaged Building",
        77: "Facility",
    },
    "Construction Site": {79: "Construction Site"},
    "Vehicle Lot": {83: "Vehicle Lot"},
    "Helipad": {84: "Helipad"},
}

CLASS_OF_TYPE = {type_id: name for family in FAMILIES.values() for type_id, name in family.items()}
PARENT_OF_CLASS = {name: parent for parent, family in FAMILIES.items() for name in family.values()}


def parents_of(classes: list[str]) -> dict[str, str | None]:
    """For a checkpoint that names no parents: xView's, if every class is one of xView's."""
    return dict(PARENT_OF_CLASS) if set(classes) <= set(PARENT_OF_CLASS) else {}
