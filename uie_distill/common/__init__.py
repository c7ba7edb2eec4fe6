"""Errors, file I/O, hashes and hardware detection. It knows nothing about extraction."""
