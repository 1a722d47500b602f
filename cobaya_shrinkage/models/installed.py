"""Which code would run, for the keys of its cached results."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def stamp(package: str) -> str:
    """Return a hash of a package's code, without importing it. A version would show no edit."""
    spec = find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    files = sorted(path for folder in folders for path in Path(folder).rglob("*"))
    code = (path.read_bytes() for path in files if path.suffix in (".py", ".so", ".dll"))
    return hashlib.sha256(b"".join(code)).hexdigest()
