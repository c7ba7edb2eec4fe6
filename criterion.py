"""The loss, under the name that UIE Slim gave its module."""

from uie_distill.criterion import Criterion

__all__ = ["Criterion"]
