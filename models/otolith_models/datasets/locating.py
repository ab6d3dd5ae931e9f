"""Which recording a table, or one of its rows, is about."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import find_audio


class Locator:
    """Looks beside a table first, then anywhere under `root`, and never picks between two."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def audio(self) -> list[Path]:
        return find_audio([self.root], lambda problem: None)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in self.audio:
            files[_plain(file.name)].append(file)
            files[_plain(file.stem)].append(file)
        return files

    def written(
        self, name: str, table: Path, *, may_have_moved: bool, is_from_elsewhere: bool = False
    ) -> Path:
        """The file that a row names. Raven's paths are often those of another computer."""
        path = PureWindowsPath(name)  # takes either kind of slash
        places = [table.parent / name, table.parent / path.as_posix()]
        if path.root:
            shortest = 1 if may_have_moved else 2
            tails = range(1, len(path.parts) - shortest + 1)
            places += [table.parent.joinpath(*path.parts[first:]) for first in tails]
        elif is_from_elsewhere:
            # Otolith writes a path as it was given, from the folder that the command was run in.
            starts = (*table.absolute().parents[1:], Path())
            places += [start / path.as_posix() for start in starts]
        if found := next(filter(os.path.isfile, places), None):
            return found
        namesakes = self._by_name.get(_plain(path.name), [])
        if not may_have_moved and len(path.parts) > 1:
            folder = _plain(path.parent.name)
            namesakes = [file for file in namesakes if _plain(file.parent.name) == folder]
        if not namesakes:
            raise OtolithError(f"there is no file {name}")
        shared = {file: _shared_folders(file, path) for file in namesakes}
        most = max(shared.values())
        return _only([file for file in namesakes if shared[file] == most], table)

    def namesakes(self, table: Path) -> list[Path]:
        """The recordings with the longest name that the table's own starts with."""
        name = _plain(table.name)
        # A number that goes on, as in rec_2.txt, belongs to another recording's name.
        ends = [match.start() for match in re.finditer(r"\.(?!\d)|[ _-]+(?=[^\W\d_])", name)]
        return next((self._by_name[name[:e]] for e in ends[::-1] if name[:e] in self._by_name), [])

    def subject(self, table: Path) -> Path:
        """The recording of a table that names none."""
        if namesakes := self.namesakes(table):
            return _only(namesakes, table)
        beside = [file for file in self.audio if file.parent == table.parent]
        if len(beside) == 1 and re.match("(?i)label|table|annotation|selection", table.name):
            return beside[0]
        raise OtolithError(
            "found no recording for it; start its name with the recording's, as in"
            " NAME.Table.1.selections.txt or NAME.txt, or give it a `file` column"
        )


def _shared_folders(file: Path, written: PureWindowsPath) -> int:
    """How many folders, going up from the file, are named alike: recorders reuse file names."""
    pairs = zip(file.absolute().parent.parts[::-1], written.parent.parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: _plain(pair[0]) == _plain(pair[1]), pairs)))


def _only(files: list[Path], table: Path) -> Path:
    files = [file for file in files if file.parent == table.parent] or files
    if len(files) > 1:
        raise OtolithError(f"it could mean {files[0]} or {files[1]}")
    return files[0]


def _plain(name: str) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", name).casefold()
