"""Atomic output that never replaces an input, or a file that this package did not write.

A report is recognised by its generator tag. In an output directory, any file is recognised by the
digests in a manifest, so a file that the user has edited is not replaced either.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from honest_tuning.errors import InputError

type StrPath = str | PathLike[str]

MANIFEST_NAME = ".honest-tuning.sha256"
GENERATOR_TAG = b'<meta name="generator" content="honest-tuning">'
_HEADER_BYTES = 512


def check_output_file(path: StrPath, input_path: Path | None = None) -> None:
    """Raise `InputError` unless `write_report` may write to `path`."""
    if not Path(path).parent.is_dir():
        raise InputError(
            "The directory of “{path}” does not exist. Create it, or choose another path for the "
            "output.",
            path=path,
        )
    _check_replaceable(Path(path), input_path, digests=set())


def check_output_directory(
    directory: StrPath, file_names: Iterable[str], input_path: Path | None = None
) -> None:
    """Raise `InputError` unless `write_directory` may write `file_names` to `directory`."""
    digests = _read_manifest(Path(directory))
    for name in file_names:
        _check_replaceable(Path(directory, name), input_path, digests)


def write_report(path: StrPath, html: str, input_path: Path | None = None) -> None:
    check_output_file(path, input_path)
    _write_atomically({Path(path): html.encode()})


def write_directory(
    directory: StrPath, files: Mapping[str, bytes], input_path: Path | None = None
) -> None:
    """Write `files` by name. If one cannot be written, no existing file changes."""
    directory = Path(directory)
    check_output_directory(directory, files, input_path)
    with _convert_os_error(directory):
        directory.mkdir(parents=True, exist_ok=True)
    digests = _read_manifest(directory) | {
        hashlib.sha256(data).hexdigest() for data in files.values()
    }
    manifest = "".join(f"{digest}\n" for digest in sorted(digests)).encode()
    _write_atomically(
        {directory / name: data for name, data in {MANIFEST_NAME: manifest, **files}.items()}
    )


def _read_manifest(directory: Path) -> set[str]:
    path = directory / MANIFEST_NAME
    with _convert_os_error(path):
        return set(path.read_text("ascii", "replace").split()) if path.is_file() else set()


def _check_replaceable(path: Path, input_path: Path | None, digests: set[str]) -> None:
    with _convert_os_error(path):
        if path.exists() and input_path and input_path.exists() and path.samefile(input_path):
            raise InputError(
                "“{path}” is the input, and would be replaced. Choose another path for the output.",
                path=path,
            )
        if path.is_dir() or (path.is_file() and not _is_generated_file(path, digests)):
            raise InputError(
                "“{path}” exists, and this version of the lab did not write it. Move it away, or "
                "choose another path for the output.",
                path=path,
            )
        if not _is_stream(path):
            directory = next(parent for parent in path.resolve().parents if parent.exists())
            if not directory.is_dir() or not os.access(directory, os.W_OK):
                raise InputError(
                    "“{path}” cannot be written: “{directory}” is not a writable directory.",
                    path=path,
                    directory=directory,
                )


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a device or a pipe, such as `/dev/stdout`."""
    return path.exists() and not path.is_file()


def _is_generated_file(path: Path, digests: set[str]) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        file.seek(0)
        return (
            not header
            or GENERATOR_TAG in header
            or (bool(digests) and hashlib.file_digest(file, "sha256").hexdigest() in digests)
        )


def _write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write all `contents` to temporary files, and only then rename them to their paths."""
    with ExitStack() as cleanup:
        temporary_paths = {}
        for path, data in contents.items():
            with _convert_os_error(path):
                if _is_stream(path):
                    path.write_bytes(data)
                    continue
                temporary_paths[path] = path.resolve().with_name(f".{uuid.uuid4().hex}.tmp")
                cleanup.callback(temporary_paths[path].unlink, missing_ok=True)
                with temporary_paths[path].open("xb") as file:
                    if path.exists():
                        shutil.copymode(path, file.name)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        for path, temporary_path in temporary_paths.items():
            with _convert_os_error(path):
                temporary_path.replace(path.resolve())


@contextmanager
def _convert_os_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            "“{path}” cannot be written: {reason}.", path=path, reason=error.strerror
        ) from error
