"""What a user says about their data: where it is, and how to read it."""

from pathlib import Path

from pydantic import Field

from agentbench.core.frozen import Frozen


class DataOptions(Frozen):
    """Each field is a key of a config, and a flag of `agentbench run`."""

    data: Path | None = None
    # The folder that image paths lie under.
    images: Path | None = None
    # A built-in name, an entry point or file.py:attribute. By default the data are recognised.
    benchmark: str | None = None
    # Maps our name for a column to the file's.
    columns: dict[str, str] = Field(default_factory=dict)
    # Keeps the rows that have these values.
    where: dict[str, str] = Field(default_factory=dict)
    sheet: str | None = None
    encoding: str | None = None
    # Maps a class folder's name to its label.
    classes: dict[str, str] = Field(default_factory=dict)
    # The columns that every arm is told.
    clinical: tuple[str, ...] = ()
    # The further images that every arm is shown: columns of paths, or fellow_eye.
    with_images: tuple[str, ...] = ()
    # A function that grades an answer, as an entry point or file.py:attribute.
    scorer: str | None = None
