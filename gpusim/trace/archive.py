"""Versioned `.npz` files: plain arrays, and JSON in the array `gpusim`. Nothing is pickled."""

from __future__ import annotations

import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import TraceError

_HEADER = "gpusim"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, tokenize.TokenError, RuntimeError, MemoryError)


@contextmanager
def writing(path: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file for output. A failure names it."""
    try:
        with Path(path).open("wb") as file:
            yield file
    except OSError as error:
        raise TraceError(f"cannot write {path}: {error.strerror}") from None


def check_format(path: Any, data: Any, kind: str, version: int) -> None:
    """Refuse JSON that does not say that it is this version of this kind of file."""
    if not isinstance(data, dict) or data.get("format") != kind:
        raise TraceError(f"{path} is not a {kind} file")
    if data.get("version") != version:
        raise TraceError(
            f"{path} is a {kind} file of version {data.get('version')!r}, and this gpusim reads "
            f"version {version}; write it again, or use the gpusim that wrote it"
        )


def write_archive(
    path: str | PathLike[str],
    kind: str,
    version: int,
    header: dict[str, Any],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    text = json.dumps({"format": kind, "version": version, **header})
    members = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    with writing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, 1) as zipped:
        for name, array in members.items():
            with zipped.open(f"{name}.npy", "w", force_zip64=array.nbytes >= 1 << 30) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextmanager
def reading(
    path: str | PathLike[str], kind: str, version: int, most_bytes: int
) -> Iterator[tuple[dict[str, Any], dict[str, NDArray[Any]]]]:
    """The header and the arrays. If they are not what the caller expects, the file is damaged."""

    def read(name: str) -> NDArray[Any]:
        with zipped.open(f"{name}.npy") as member:
            return np.asarray(np.lib.format.read_array(member, allow_pickle=False))

    try:
        with zipfile.ZipFile(path) as zipped:
            names = [name.removesuffix(".npy") for name in zipped.namelist()]
            if (size := sum(each.file_size for each in zipped.infolist())) > most_bytes:
                raise TraceError(f"{path} holds {size:,} bytes, and the limit is {most_bytes:,}")
            header = json.loads(read(_HEADER).tobytes()) if _HEADER in names else None
            check_format(path, header, kind, version)
            assert header is not None
            yield header, {name: read(name) for name in names if name != _HEADER}
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror or error}") from None
    except (*_DAMAGE, LookupError, TypeError, ValueError, AttributeError) as error:
        raise TraceError(
            f"{path} is not a {kind} file, or is truncated or damaged ({error})"
        ) from None
