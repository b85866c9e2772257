"""What a kernel's process has to say beside the verdict. It ends with its job, so there is one of each."""

import sys
from types import FrameType

from app.backends.project import at_place
from app.backends.runtimes.project_imports import place_of

notes: dict[str, str] = {}
"""By topic, the first that came up."""
hints: dict[str, None] = {}
"""They are shown only if its values are wrong."""
unchecked: dict[str, None] = {}


def calling_place() -> tuple[str | None, int | None]:
    """The file and the line of the submitter's that led here."""
    frame: FrameType | None = sys._getframe()
    while frame and not (place := place_of(frame.f_code.co_filename, frame.f_lineno)):
        frame = frame.f_back
    return place or (None, None)


def note(topic: str, text: str) -> None:
    if topic not in notes:
        file, line = calling_place()
        notes[topic] = at_place(text[:600], line, file)
