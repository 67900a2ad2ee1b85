"""Writing a report to a path or to an open binary file."""

import os
from typing import BinaryIO

from resight.io.files import PathLike
from resight.io.outputs import write_output

type Destination = PathLike | BinaryIO


def write_report(destination: Destination, text: str, encoding: str = "utf-8") -> None:
    content = text.encode(encoding, "backslashreplace")
    if isinstance(destination, str | os.PathLike):
        with write_output(destination) as temporary_path:
            temporary_path.write_bytes(content)
    else:
        destination.write(content)
