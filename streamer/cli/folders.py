"""The recordings below a folder, and which of them a history file has already."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import av

from streamer.audio.containers import MediaFile
from streamer.cli.call_details import TAGS, Sheet, date_in_path, date_in_tags, tags_in_path
from streamer.cli.hearing import Recording
from streamer.cli.sources import name_calls
from streamer.errors import AudioError, InputError
from streamer.storage.history import History, StoredCall
from streamer.storage.search import Search

# A file with one of these that does not open has failed. Any other is just not a recording.
_AUDIO_SUFFIXES = {
    *(".wav", ".flac", ".mp3", ".aac", ".m4a", ".ogg", ".oga", ".opus"),
    *(".mka", ".aif", ".aiff", ".caf", ".wma", ".amr", ".au", ".gsm"),
}
_MAX_TAG = 200  # characters

Complain = Callable[[InputError], None]


@dataclass
class Listing:
    recordings: list[Recording] = field(default_factory=list)
    others: int = 0  # files that were passed over
    undated: int = 0  # recordings dated only by when they were last changed


def list_folder(folder: Path, complain: Complain, stopped: Callable[[], bool]) -> Listing:
    """In order of path. Their call ids may repeat."""
    listing, files = Listing(), [*_walk(folder, complain)]
    sheets: dict[Path, list[Sheet]] = {}
    for path in files:
        if path.suffix.lower() in (".csv", ".tsv") and (sheet := Sheet.read(path, complain)):
            sheets.setdefault(path.parent, []).append(sheet)
    used, top = {sheet.path for each in sheets.values() for sheet in each}, folder.resolve().name
    for path in files:
        if stopped():
            break
        if path in used:
            continue
        if (tags := _tags_of_recording(path)) is None:
            listing.others += 1
            continue
        name = PurePosixPath(top, path.relative_to(folder).as_posix())
        nearest_first = [sheet for parent in path.parents for sheet in sheets.get(parent, ())]
        try:
            _add(listing, path, name, tags, nearest_first)
        except InputError as error:
            complain(error)
    return listing


class StoredFiles:
    """The finished calls that a history has at these recordings' dates."""

    def __init__(self, history: History, recordings: list[Recording]) -> None:
        self.names: set[str] = set()  # a new call of the same date and id would not be stored
        self._calls: dict[tuple[float | None, str], list[StoredCall]] = defaultdict(list)
        for started in {recording.started for recording in recordings}:
            for call in history.calls(Search(started=started)):
                if call.finished:
                    self.names.add(call.call)
                    self._calls[started, _file(call.metadata).name].append(call)

    def find(self, recording: Recording) -> StoredCall | None:
        """One run may have been given a folder, and another the folder above it."""
        own = _file(recording.metadata)
        for call in self._calls.get((recording.started, own.name), ()):
            parts = zip(reversed(own.parts), reversed(_file(call.metadata).parts), strict=False)
            if all(ours == theirs for ours, theirs in parts):
                return call
        return None


def _file(metadata: Mapping[str, str]) -> PurePosixPath:
    return PurePosixPath(metadata.get("file", ""))


def _add(
    listing: Listing, path: Path, name: PurePosixPath, tags: dict[str, str], sheets: list[Sheet]
) -> None:
    started, row = next(filter(None, (sheet.details(path) for sheet in sheets)), (None, {}))
    if not (started := started or date_in_path(name) or date_in_tags(tags)):
        started = path.stat().st_mtime
        listing.undated += 1
    given = tags | tags_in_path(name) | {key: value for key, value in row.items() if value}
    metadata = {key: given[key][:_MAX_TAG] for key in TAGS if given.get(key)} | {"file": str(name)}
    # A file name need not be valid Unicode, but JSON must be.
    metadata = {key: value.encode(errors="replace").decode() for key, value in metadata.items()}
    # Whole seconds come back from the history file exactly; 0 would mean no date.
    listing.recordings.append(
        Recording(path, name_calls([path])[0], max(1, int(started)), metadata)
    )


def _walk(folder: Path, complain: Complain) -> Iterator[Path]:
    """Regular files that are not hidden. Links to folders are not followed."""

    def unreadable(error: OSError) -> None:
        complain(InputError(f"{error.filename}: {str(error.strerror).lower()}"))

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


def _tags_of_recording(path: Path) -> dict[str, str] | None:
    """None if it is no recording. Formats are known by content, as when a file is named."""
    try:
        with ExitStack() as resources:
            container = MediaFile(path, resources, lambda: False).container
            if not (tracks := container.streams.audio):
                raise AudioError("no audio")
            tags = {**container.metadata, **tracks[0].metadata}
            return {key.lower(): value for key, value in tags.items()}
    except (AudioError, OSError, av.FFmpegError):
        return {} if path.suffix.lower() in _AUDIO_SUFFIXES else None
