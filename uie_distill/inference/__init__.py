"""Extraction with a trained student."""
