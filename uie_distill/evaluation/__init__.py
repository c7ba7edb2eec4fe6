"""Metrics, their tables and the HTML report."""
