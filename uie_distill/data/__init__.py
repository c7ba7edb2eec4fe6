"""Annotation formats, gold data sets, splits, raw texts and Taskflow results."""
