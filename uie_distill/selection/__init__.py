"""Active learning: which raw texts to annotate next."""
