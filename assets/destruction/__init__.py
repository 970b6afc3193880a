"""From dated images and damage assessments to a panel of destruction."""
