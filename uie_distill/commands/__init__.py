"""The commands that use a model or combine several stages."""
