"""Where the shipped models and configuration files are, however the package was installed."""

from pathlib import Path


def _root() -> Path:
    """The checkout (editable and --symlink-install builds too), or else share/radflow_ros of the install prefix."""
    package = Path(__file__).resolve().parent
    candidates = [package.parent, *(folder / "share" / package.name for folder in package.parents)]
    return next((folder for folder in candidates if (folder / "package.xml").is_file()), package.parent)


MODELS: Path = _root() / "models"
MODEL_NAMES = ("tiny", "small", "large")  # Each has a folder in MODELS.
CONFIG: Path = _root() / "config"
