"""Readers of weight files that need only NumPy and run no code from the file. Each raises ValueError with the cause."""
