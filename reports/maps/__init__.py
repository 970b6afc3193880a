"""Maps of districts and of sites: what the page draws, and the same as pictures for slides."""
