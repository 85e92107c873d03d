"""How a report writes scores: as percentages or fractions, and to how many decimals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """Scores stay fractions until this writes them."""

    percent: bool = True
    decimals: int | None = None  # None is a tenth of a point

    @property
    def scale(self) -> int:
        return 100 if self.percent else 1

    @property
    def places(self) -> int:
        if self.decimals is not None:
            return self.decimals
        return 1 if self.percent else 3

    def text(self, score: float) -> str:
        return f"{score * self.scale:.{self.places}f}"

    def signed(self, difference: float) -> str:
        return f"{difference * self.scale:+z.{self.places}f}".replace("-", "−")

    def titled(self, heading: str) -> str:
        return f"{heading} (%)" if self.percent else heading
