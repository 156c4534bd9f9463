"""Which copy of ace_py runs. It must not import one before that is settled."""

import sys
from importlib.util import find_spec
from pathlib import Path


def rival(folder: str) -> dict[str, object] | None:
    """The copy that `import ace_py` would give, if its source differs from that in `folder`."""
    spec = find_spec("ace_py")
    if spec is None or spec.origin is None:
        return None
    other = Path(spec.origin).parent
    if other == Path(folder) or _source(other) == _source(Path(folder)):
        return None
    return {"folder": str(other), "imported": "ace_py" in sys.modules}


def _source(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}
