"""The same as `openwater train`, with this checkout's code and configs."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))
    from openwater.cli.main import main

    raise SystemExit(main(["train", *sys.argv[1:]]))
