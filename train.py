"""The same as `openwater train`, with this checkout's code and configs."""

import sys
from pathlib import Path

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # this folder: any library's optional import would run a file that lies in it
    sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))
    from openwater.cli.main import main

    raise SystemExit(main(["train", *sys.argv[1:]]))
