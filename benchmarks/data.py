"""Where the public data sets are."""

import os
from pathlib import Path


def data_folder(name: str) -> Path:
    path = Path(os.environ.get("JURYBOX_DATA", "../shared/data"), name)
    if not path.exists():
        raise SystemExit(f"Skipped: {path} is absent. Set JURYBOX_DATA.")
    return path
