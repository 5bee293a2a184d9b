"""Finding the files under a logdir."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..core.files import File, LocalFile
from ..core.remote import RemoteFile, is_remote, open_store, reaching
from ..sources.registry import incomplete_checkpoints, is_known

# Full of other projects' test data, and slow to walk.
SKIPPED_FOLDERS = frozenset({".git", ".hg", ".mypy_cache", "__pycache__", "node_modules", "site-packages"})


@dataclass
class Folder:
    """The files of known formats in one folder. `path` is relative to the logdir, which is "."."""

    path: str
    files: dict[str, File] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """By file name; "" is the folder itself."""


def join(folder: str, name: str) -> str:
    """Join two parts of a run's path."""
    return name if folder == "." else folder if name in ("", ".") else f"{folder}/{name}"


def printable(name: str) -> str:
    """Return a name that survives JSON and URLs, even if the file system gave bytes that are not UTF-8."""
    return name if name.isascii() else name.encode("utf-8", "backslashreplace").decode()


def exists(location: str) -> bool:
    """Say whether there is a file or folder at a location."""
    if not is_remote(location):
        return os.path.lexists(os.path.expanduser(location))
    store, path = open_store(location)
    with reaching(location):
        return bool(store.exists(path))


def walk(location: str) -> Iterator[Folder]:
    """Yield the folders under a location, which may also be a single file, or not exist yet."""
    if is_remote(location):
        return _walk_store(location)
    root = Path(location).expanduser()
    if root.is_dir():
        return _walk_tree(root)
    folder = Folder(".")
    if os.path.lexists(root):
        _add_file(folder, str(root), root.name)
        for name, _ in incomplete_checkpoints(folder.files):
            folder.problems[name] = "only one of its shards is open: open their folder to see them all"
    return iter([folder])


def _walk_store(url: str) -> Iterator[Folder]:
    store, root = open_store(url)
    with reaching(url):
        try:
            found = store.find(root, detail=True)
        except FileNotFoundError:
            found = {}
    folders: dict[str, Folder] = {}
    for key, info in sorted(found.items()):
        *parents, name = (key.removeprefix(root).strip("/") or key.rpartition("/")[2]).split("/")
        if (key == root or is_known(name)) and SKIPPED_FOLDERS.isdisjoint(parents) and not key.endswith("/"):
            path = "/".join(parents) or "."
            folders.setdefault(path, Folder(path)).files[name] = RemoteFile(store, info)
    return iter(folders.values())


def _walk_tree(root: Path) -> Iterator[Folder]:
    followed: set[Path] = set()
    top = root.resolve()
    stack: list[tuple[str, Path, tuple[Path, ...]]] = [(".", top, (top,))]
    while stack:
        path, real, lineage = stack.pop()
        folder = Folder(path)
        try:
            with os.scandir(real) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except FileNotFoundError:
            continue
        except OSError as error:
            entries = []
            folder.problems[""] = f"the folder cannot be listed: {error.strerror}"
        below = []
        for entry in entries:
            if not _is_folder(entry):
                if is_known(entry.name):
                    _add_file(folder, entry.path, entry.name)
            elif entry.name not in SKIPPED_FOLDERS:
                target = Path(entry.path)
                if entry.is_symlink():
                    link, target = target, target.resolve()
                    # Each link is followed once, and never upwards, so that the walk ends.
                    if link in followed or any(ancestor.is_relative_to(target) for ancestor in lineage):
                        continue
                    followed.add(link)
                below.append((join(path, printable(entry.name)), target, (*lineage, target)))
        yield folder
        stack.extend(reversed(below))


def _is_folder(entry: "os.DirEntry[str]") -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _add_file(folder: Folder, path: str, name: str) -> None:
    name = printable(name)
    try:
        status = os.stat(path)
    except OSError as error:
        if os.path.lexists(path):
            folder.problems[name] = f"the file, or what it links to, cannot be reached: {error.strerror}"
        return
    if stat.S_ISREG(status.st_mode):
        folder.files[name] = LocalFile(path, status)
    else:
        folder.problems[name] = "this is a pipe, socket or device, not a file"
