"""Distil a PaddleNLP UIE teacher into a small, fast GPLinker student."""

from typing import TYPE_CHECKING, Any

from uie_distill.common.errors import UserError

if TYPE_CHECKING:
    from uie_distill.inference.extractor import Extractor

__version__ = "0.3.0"
__all__ = ["Extractor", "UserError"]


def __getattr__(name: str) -> Any:
    if name == "Extractor":  # imported on first use, so that `--help` does not wait for NumPy
        from uie_distill.inference.extractor import Extractor

        return Extractor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
