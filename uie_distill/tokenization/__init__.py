"""Texts to model inputs: sentences, tokens, windows and batches."""
