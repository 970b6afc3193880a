"""The report, its maps and the review page, drawn from the views."""
