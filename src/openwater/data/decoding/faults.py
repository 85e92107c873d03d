"""Why a picture cannot be read. Each message continues "Cannot read the image NAME: "."""


class Damaged(Exception):
    def __init__(self, detail: str = "") -> None:
        super().__init__(f"it is damaged: {detail}" if detail else "it is damaged or not an image")


class Unsupported(Exception):
    """A healthy picture of a type that we refuse."""

    def __init__(self, kind: str) -> None:
        super().__init__(
            f"it is {kind}, which openwater does not read. Save it as grey or RGB, in 8 or 16 bits"
        )
