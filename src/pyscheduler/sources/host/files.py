"""List and read a host's files through its shell, many in one round trip."""

import shlex
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from pyscheduler.errors import SourceError
from pyscheduler.importers.files import MAX_FILE_BYTES
from pyscheduler.sources.host.shell import ScriptError, Shell

_MAX_FILES_PER_COMMAND = 500

# Prints `r` or `-`, a path and its target for each match, then the targets' status. Beneath another
# root, the kernel would resolve an absolute symlink against ours.
_LIST_SCRIPT = """\
root={root} newline='
'
set --
for name in {patterns}; do
    case $name in *"$newline"*) continue ;; esac
    [ -e "$name" ] || [ -L "$name" ] || continue
    path=$name depth=0
    while [ -n "$root" ] && [ -L "$path" ] && [ $((depth += 1)) -le 8 ]; do
        target=$(readlink "$path")
        case $target in
            /dev/null | *"$newline"*) path=/dev/null ;;
            /*) path=$root$target ;;
            *) path=${{path%/*}}/$target ;;
        esac
    done
    [ -r "$path" ] && access=r || access=-
    printf '%s%s\\n%s\\n' "$access" "${{name#"$root"}}" "$path"
    set -- "$@" "$path"
done
echo
stat -L -c '%f %u %s %i %Y %z|%n' -- "$root/" "$@" 2>/dev/null || :"""


class FileInfo(NamedTuple):
    path: str  # as the host names it, without the root
    resolved_path: str  # for use in scripts
    is_readable: bool
    mode: int = 0  # 0 for a dangling symlink
    uid: int = 0
    size: int = 0
    inode: int = 0
    modified: float = 0
    changed: str = ""

    @property
    def is_regular(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def signature(self) -> str:
        """A value that changes with the file's content."""
        return f"{self.inode} {self.size} {self.changed}"


def escape_pattern(path: str) -> str:
    """Return the shell word that matches `path`. Only `*` is a wildcard."""
    return "*".join(shlex.quote(part) if part else "" for part in path.split("*"))


def list_files(shell: Shell, root: str, patterns: Iterable[str]) -> list[FileInfo]:
    """Return the files and directories beneath `root` that match `patterns`."""
    words = " ".join(f'"$root"{escape_pattern(pattern)}' for pattern in dict.fromkeys(patterns))
    reply = shell.run_script(_LIST_SCRIPT.format(root=shlex.quote(root), patterns=words))
    lines = reply.decode(errors="surrogateescape").split("\n")
    separator_index = lines.index("")
    status_lines = (line.partition("|") for line in lines[separator_index:] if line)
    statuses = {path: status.split(maxsplit=5) for status, _, path in status_lines}
    if f"{root}/" not in statuses:
        raise SourceError(
            f"root {root!r} is not a directory that may be read"
            if root
            else "`stat -c` failed; the host must be Linux, with coreutils or busybox"
        )
    files = []
    names, paths = lines[:separator_index:2], lines[1:separator_index:2]
    for name, path in zip(names, paths, strict=True):
        file = FileInfo(name[1:], path, name[0] == "r")
        if path in statuses:
            mode, uid, size, inode, modified, changed = statuses[path]
            numbers = int(mode, 16), int(uid), int(size), int(inode), int(modified)
            file = FileInfo(*file[:3], *numbers, changed)
        files.append(file)
    return files


class FileCache:
    """The contents of a host's files. They stay in memory, as commands may contain secrets."""

    def __init__(self) -> None:
        self._contents: dict[str, tuple[str, bytes]] = {}  # path -> (signature, content)

    def get_content(self, file: FileInfo) -> bytes | None:
        """Return the content of `file` if it is loaded, cut after `MAX_FILE_BYTES + 1` bytes."""
        signature, content = self._contents.get(file.path, ("", b""))
        return content if signature == file.signature else None

    def load_files(self, shell: Shell, files: Iterable[FileInfo]) -> None:
        """Read those of `files` that have changed. One that cannot be read stays unloaded."""
        changed_files = [
            file
            for file in files
            if file.is_regular and file.is_readable and self.get_content(file) is None
        ]
        for batch in batched(changed_files, _MAX_FILES_PER_COMMAND, strict=False):
            if not self._load_concatenated_files(shell, batch):
                for file in batch:
                    with suppress(ScriptError):
                        self._contents[file.path] = file.signature, _read_files(shell, [file])

    def _load_concatenated_files(self, shell: Shell, files: Sequence[FileInfo]) -> bool:
        """Read `files` with one process. Return False if one has changed since it was listed."""
        sizes = [min(file.size, MAX_FILE_BYTES + 1) for file in files]
        try:
            content = _read_files(shell, files)
        except ScriptError:
            return False
        if len(content) != sum(sizes):
            return False
        offset = 0
        for file, size in zip(files, sizes, strict=True):
            self._contents[file.path] = file.signature, content[offset : offset + size]
            offset += size
        return True


def _read_files(shell: Shell, files: Sequence[FileInfo]) -> bytes:
    paths = shlex.join(file.resolved_path for file in files)
    return shell.run_script(f"head -q -c {MAX_FILE_BYTES + 1} -- {paths}")
