"""Annotation formats. `registry.FORMATS` lists them, and `data.gold_file` reads a file with the one that fits it."""
