"""The base URL and the API key of a chat model."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from uie_distill.common.errors import UserError

_MIN_SECRET_LENGTH = 4  # a shorter key is a placeholder, and would match ordinary text
_MIN_ISSUED_KEY_LENGTH = 16  # a shorter key may be a word, such as "test"


def _validate_url(url: str) -> str:
    """No message quotes `url`, since a malformed one may contain a key."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise UserError("--chat_url must be a base URL with its scheme, such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UserError("--chat_url must have no credentials and no query. Put the key in OPENAI_API_KEY.")
    return url.rstrip("/").removesuffix("/chat/completions")


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str = field(repr=False)

    @classmethod
    def resolve(cls, url: str | None) -> Self:
        """There is no default address: texts go only where the user has said."""
        url = url or os.environ.get("OPENAI_BASE_URL")
        if not url:
            raise UserError(
                "--chat_model needs an address: give --chat_url, or set OPENAI_BASE_URL. OpenAI's is https://api.openai.com/v1."
            )
        api_key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise UserError("OPENAI_API_KEY contains a line break or a character that is not ASCII. Set it again.")
        return cls(_validate_url(url.strip()), api_key)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    def redact(self, message: str) -> str:
        """Remove the key from a server's message."""
        if len(self.api_key) < _MIN_SECRET_LENGTH:
            return message
        return message.replace(self.api_key, "[OPENAI_API_KEY]")

    def redact_labels(self, content: str) -> str:
        """Remove the key from a reply, whose dropped labels are logged. A placeholder must not change a label."""
        return self.redact(content) if len(self.api_key) >= _MIN_ISSUED_KEY_LENGTH else content
