"""A legend whose labels are literal text, never mathtext."""

from typing import Any

# The `Text` properties that draw a user's string verbatim.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class Legend:
    """Collects artists of one axis, with their labels."""

    def __init__(self) -> None:
        self._artists: list[Any] = []
        self._labels: list[str] = []
        self.title: str | None = None

    def add(self, artist: Any, label: str) -> None:
        """Label `artist`, for this legend and for a later call of `ax.legend()`."""
        # `ax.legend()` parses mathtext between dollar signs, and hides labels with a leading "_".
        escaped = label.replace("$", r"\$")
        artist.set_label("\N{ZERO WIDTH SPACE}" + escaped if label.startswith("_") else escaped)
        self._artists.append(artist)
        self._labels.append(label)

    def extend(self, other: Legend) -> None:
        self._artists += other._artists
        self._labels += other._labels
        self.title = other.title

    def draw(self, ax: Any) -> None:
        if not self._artists:
            return
        position = {"loc": "upper left", "bbox_to_anchor": (1.22 if ax.name == "3d" else 1, 1)}
        if any(collection.colorbar for collection in ax.collections):
            position = {"loc": "upper right"}  # The color bar takes the space beside the axis.
        placeholders = ["."] * len(self._labels)
        box = ax.legend(self._artists, placeholders, title=self.title, **position)
        box.get_title().set(**LITERAL_TEXT)
        for text, label in zip(box.get_texts(), self._labels, strict=True):
            text.set(text=label, **LITERAL_TEXT)
