"""The page of answers, and its maps."""
