"""Files that appear whole or not at all. All that the package writes goes through here."""

import errno
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the name of a draft, ending in `.part`, whose content is that of `path` on success.

    Only the content changes: a link stays, and its target is written, with its permissions.
    """
    target, mode = Path(os.path.realpath(path)), None
    with suppress(FileNotFoundError):
        mode = path.stat().st_mode
    if mode is not None and not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "It is not a regular file", str(path))
    draft = target.with_name(f"{target.name}.{secrets.token_hex(4)}.part")
    try:
        yield draft
        with draft.open("ab") as file:  # Or a crash could leave the new name on an empty file.
            os.fsync(file.fileno())
        if mode is not None:
            with suppress(OSError):  # Some file systems have no permissions.
                draft.chmod(stat.S_IMODE(mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str | Callable[[Path], object]) -> None:
    """Make the user's file `path` by way of a draft, and explain a failure.

    `content` is its text, or a function that writes it under a given name.
    """
    try:
        with replacing(path) as draft:
            if isinstance(content, str):
                draft.write_bytes(content.encode())
            else:
                content(draft)
    except OSError as error:
        cause = error.strerror or error
        raise ValueError(f"Cannot write {path}: {cause}. Choose another place.") from None
