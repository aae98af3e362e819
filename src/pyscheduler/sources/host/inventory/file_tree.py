"""An in-memory view of a host's files, with the part of `pathlib` that the importers use."""

import errno
import io
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Self, cast

from pyscheduler.sources.host.files import FileCache, FileInfo


class FileTree:
    """The listed `files`. Every path that is looked up is recorded, so that it can be fetched."""

    def __init__(self, files: Iterable[FileInfo], cache: FileCache) -> None:
        self._files = {file.path: file for file in files}
        self._cache = cache
        self._names_by_directory: dict[str, list[str]] = defaultdict(list)
        for path in sorted(self._files):
            directory, _, name = path.rpartition("/")
            self._names_by_directory[directory].append(name)
        self.requested_patterns: set[str] = set()
        self.opened_paths: set[str] = set()

    def get_path(self, path: str) -> Path:
        return cast(Path, _TreePath(path, tree=self))

    def list_paths(self) -> list[str]:
        return list(self._files)

    def list_names(self, directory: str) -> list[str]:
        """Return the listed names in `directory`, sorted."""
        return self._names_by_directory.get(directory, [])

    def find_file(self, path: str) -> FileInfo | None:
        self.requested_patterns.add(path)
        file = self._files.get(path)
        return file if file and file.mode else None

    def find_content(self, path: str) -> bytes | None:
        """Return the content of `path`, or None if it is missing, unreadable or not loaded."""
        if not (file := self.find_file(path)) or not file.is_readable:
            return None
        if not file.is_regular:  # a masked unit is a symlink to /dev/null
            return b""
        self.opened_paths.add(path)
        return self._cache.get_content(file)

    def find_text(self, path: str) -> str:
        return (self.find_content(path) or b"").decode("utf-8-sig", "surrogateescape")


class _TreePath(PurePosixPath):
    """It is not a `Path`, so a method that is missing here cannot read this machine's disk."""

    def __init__(self, *segments: str | os.PathLike[str], tree: FileTree) -> None:
        super().__init__(*segments)
        self._tree = tree

    def with_segments(self, *segments: str | os.PathLike[str]) -> Self:
        return type(self)(*segments, tree=self._tree)

    def exists(self) -> bool:
        return self._tree.find_file(str(self)) is not None

    def is_file(self) -> bool:
        return self.exists() and stat.S_ISREG(self.stat().st_mode)

    def is_dir(self) -> bool:
        return self.exists() and stat.S_ISDIR(self.stat().st_mode)

    def stat(self) -> os.stat_result:
        if not (file := self._tree.find_file(str(self))):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        return os.stat_result((file.mode, file.inode, 0, 1, file.uid, 0, file.size, 0, 0, 0))

    def open(self, mode: str = "rb") -> io.BytesIO:
        if (content := self._tree.find_content(str(self))) is None:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        return io.BytesIO(content)

    def iterdir(self) -> Iterator[Self]:
        self._tree.requested_patterns.add(f"{self}/*")
        return self.glob("*")

    def glob(self, pattern: str) -> Iterator[Self]:
        names = self._tree.list_names(str(self))
        return (self / name for name in names if fnmatchcase(name, pattern))
