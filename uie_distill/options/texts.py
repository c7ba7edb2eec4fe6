"""Options that describe a file of raw texts."""

from dataclasses import dataclass

from uie_distill.options.base import Options, declare_option


@dataclass
class TextOptions(Options):
    text_column: str = declare_option("text", "the column or JSON key that holds the text")
    id_column: str = declare_option("id", "the column or JSON key that holds the id, which is copied to the output")
