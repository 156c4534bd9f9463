"""Replacing a file wholly or not at all."""

import os
import secrets
import shutil
from pathlib import Path

from ace_py.errors import AceError


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """A full disk or a crash leaves the earlier file as it was. A link is followed, and permissions are kept."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # A device or a pipe is written to, and never replaced.
            target.write_bytes(content)
        else:
            _replace(target.resolve(), content)
    except OSError as error:
        raise AceError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from None


def _replace(target: Path, content: bytes) -> None:
    partial = target.with_name(f".ace-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                target.open("r+b").close()  # A rename alone would overwrite a read-only file.
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
