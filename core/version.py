"""Which earthtally this is."""

VERSION = "0.2.0"
