"""The same as `openwater train`."""

import sys

from openwater.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
