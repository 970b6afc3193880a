"""Charts for the analyst, most of them after the papers' own."""
