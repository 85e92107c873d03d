import os
import sys

if __name__ == "__main__":
    # `python -m` puts the current folder first, where any library's optional import would find a file.
    if not sys.flags.safe_path and not __file__.startswith(f"{sys.path[0]}{os.sep}openwater{os.sep}__main__"):
        del sys.path[0]
    from openwater.cli.main import main

    raise SystemExit(main())
