"""Recording the inputs that a command skips, and reporting them with their reasons."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from resight.errors import ResightError, UnreadableFileError

# The command line prints this logger's records last, after the results.
summary_log = logging.getLogger("resight.summary")

_MAX_LISTED_PATHS = 20  # per reason


@dataclass
class SkipLog:
    """The skipped paths of one call, each with its reason. Threads may share it."""

    reasons: dict[str, str] = field(default_factory=dict)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted(self.reasons))

    def record(self, path: str, reason: str | UnreadableFileError) -> None:
        self.reasons[path] = str(reason).removeprefix(f"cannot read {path}: ")

    def skip_unreadable[Item, Result](
        self, read: Callable[[Item], Result], get_path: Callable[[Item], str]
    ) -> Callable[[Item], Result | None]:
        """Wrap `read` so that it records an unreadable file and returns None for it."""

        def read_or_skip(item: Item) -> Result | None:
            try:
                return read(item)
            except UnreadableFileError as error:
                self.record(get_path(item), error)
                return None

        return read_or_skip

    def report(self, image_count: int, video_count: int = 0) -> None:
        """Log what was read and what was skipped. Raises if everything was skipped."""
        skipped_count, read_count = len(self.reasons), image_count + video_count
        if skipped_count == 1 and not read_count:
            ((path, reason),) = self.reasons.items()
            raise UnreadableFileError(f"cannot read {path}: {reason}")
        for line in format_skip_reasons(self.reasons):
            summary_log.warning("skipped %s", line)
        if skipped_count and not read_count:
            raise ResightError(f"none of the {skipped_count:,} files can be read")
        counts = {"image": image_count, "video": video_count}
        read = " and ".join(format_count(n, noun) for noun, n in counts.items() if n) or "nothing"
        if skipped_count:
            total = skipped_count + read_count
            summary_log.warning("read %s; skipped %d of %d files", read, skipped_count, total)
        else:
            summary_log.info("read %s; skipped nothing", read)


def format_skip_reasons(reasons: Mapping[str, str]) -> list[str]:
    """Return a "path: reason" line per path. A long list with one reason ends in a count."""
    paths_by_reason = defaultdict(list)
    for path, reason in sorted(reasons.items()):
        paths_by_reason[reason].append(path)
    lines = []
    for reason, paths in paths_by_reason.items():
        lines += [f"{path}: {reason}" for path in paths[:_MAX_LISTED_PATHS]]
        if len(paths) > _MAX_LISTED_PATHS:
            lines.append(f"{len(paths) - _MAX_LISTED_PATHS:,} more, each because {reason}")
    return lines


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
