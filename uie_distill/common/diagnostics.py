"""Diagnostics of data, counted by message. Each is an error, which stops the command, or a note."""

from dataclasses import dataclass, field

from uie_distill.common.errors import UserError, log

_MAX_LOCATION_COUNT = 3


@dataclass
class _Diagnostic:
    is_fatal: bool
    count: int = 0
    locations: list[str] = field(default_factory=list)


class Diagnostics:
    """Counts the occurrences of each message, and keeps the locations of the first few."""

    def __init__(self) -> None:
        self._entries: dict[str, _Diagnostic] = {}
        self.label_count = 0

    def add(self, message: str, location: str, fatal: bool = False) -> None:
        """In `message`, {n} stands for the number of its occurrences and {labels} for `label_count`."""
        if message not in self._entries:
            self._entries[message] = _Diagnostic(fatal)
        entry = self._entries[message]
        entry.count += 1
        if entry.count <= _MAX_LOCATION_COUNT:
            entry.locations.append(location)

    def has_errors(self) -> bool:
        return any(entry.is_fatal for entry in self._entries.values())

    def format_messages(self, fatal: bool) -> list[str]:
        messages = []
        for message, entry in self._entries.items():
            if entry.is_fatal == fatal:
                summary = message.replace("{n}", f"{entry.count:,}").replace("{labels}", f"{self.label_count:,}")
                messages.append("\n  ".join([summary, *entry.locations]))
        return messages

    def report(self) -> None:
        """Log the notes added since the last call, and raise UserError if there are errors."""
        for note in self.format_messages(fatal=False):
            log.warning("Note: %s", note)  # the level that a program without a logging configuration still shows
        errors = self.format_messages(fatal=True)
        self._entries.clear()
        if errors:
            raise UserError("\n".join(errors))
