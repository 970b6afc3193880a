"""A synthetic study with planted truths, drawn pixel by pixel."""
