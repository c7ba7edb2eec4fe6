"""Paddle, with oneDNN on a CPU."""
