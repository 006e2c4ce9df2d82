"""The disk cache of kernels, their subscripts and checks of rules. A fault costs only time."""

import hashlib
import io
import os
import pickle
import re
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path

from eqsat.errors import Error
from eqsat.rulefile import builtin_rule_files

DEFAULT_MEGABYTES = 128

# Nothing else in the folder is ever deleted.
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.kernel(\.\w+\.partial)?")
_DIGEST_BYTES = 32

T = TypeVar("T")

# How much more this process may write to a folder, under a limit, before it must look again.
_allowances: dict[tuple[Path, int], int] = {}


def cached(key: object, build: Callable[[], T]) -> T:
    """What `build` gives, from the disk if any process has built it before.

    `key` must hold everything that the result depends on, apart from the installation. If the
    key or the result cannot be pickled, nothing is cached.
    """
    limit = _limit()
    path = _path_of(key) if limit else None
    if path is None:
        return build()
    with suppress(Exception):
        found: T = _read(path)
        return found
    built = build()
    with suppress(Exception):
        _write(path, built, limit)
    return built


@cache
def fingerprint() -> str:
    """Differs between any two installations that could compile differently."""
    files = os.walk(os.path.dirname(__file__))  # pathlib is slower, and start-up waits for this.
    sources = sorted(
        f"{folder}/{name}"
        for folder, _, names in files
        for name in names
        if name.endswith((".py", ".ll"))
    )
    versions = [sys.version, *map(version, ("egglog", "llvmlite", "ml_dtypes", "numpy"))]
    digest = hashlib.sha256(repr(versions).encode())
    for path in [*sources, *map(str, builtin_rule_files())]:
        with open(path, "rb", buffering=0) as file:
            digest.update(file.readall())
    return digest.hexdigest()


def _limit() -> int:
    setting = os.environ.get("EQSAT_CACHE_MB", "").strip() or str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", setting):
        raise Error(f"EQSAT_CACHE_MB must be a number of megabytes, or 0, not {setting!r}")
    return int(float(setting) * 1e6)


def _path_of(key: object) -> Path | None:
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.fast = True  # With a memo, the bytes would depend on which equal parts are shared.
    try:
        pickler.dump((fingerprint(), key))
        folder = os.environ.get("EQSAT_CACHE_DIR") or user_cache_path("eqsat", appauthor=False)
        return Path(folder).expanduser() / f"{hashlib.sha256(stream.getvalue()).hexdigest()}.kernel"
    except Exception:
        return None


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> Any:
    data = path.read_bytes()
    checksum, payload = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    if checksum != _checksum(path, payload):
        raise ValueError(f"{path} is damaged")
    with suppress(OSError):
        os.utime(path)
    return pickle.loads(zlib.decompress(payload))


def _write(path: Path, value: object, limit: int) -> None:
    payload = zlib.compress(pickle.dumps(value), level=1)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with open(handle, "wb") as file:
            size = file.write(_checksum(path, payload) + payload)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    # Listing the folder is slow, so each time leaves room for a sixteenth of the limit.
    budget = path.parent, limit
    _allowances[budget] = _allowances.get(budget, 0) - size
    if _allowances[budget] < 0:
        _allowances[budget] = limit // 16
        _trim(path.parent, limit - limit // 16)


def _trim(folder: Path, most_bytes: int) -> None:
    """Delete the entries that were used longest ago."""
    files = []
    for entry in os.scandir(folder):
        with suppress(OSError):  # Another process may be trimming too.
            if _OUR_FILES.fullmatch(entry.name):
                files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for _, size, name in sorted(files, reverse=True):
        total += size
        if total > most_bytes:
            with suppress(OSError):
                os.unlink(name)
