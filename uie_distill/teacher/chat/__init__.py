"""Asking a chat model: the prompt, the requests, and the reading of its replies."""
