"""The report as one page that needs no other file."""

import base64
import struct
from collections.abc import Mapping
from importlib.resources import files

from hpcgnn import __version__
from hpcgnn.report.figures.spec import DPI, FigureSpec
from hpcgnn.report.outline import Part
from hpcgnn.report.table import Bold
from hpcgnn.train.settings import describe_settings

_PIXELS_AN_INCH = 150


def page(
    parts: list[Part], notes: list[str], remarks: list[str], written: Mapping[str, bytes]
) -> str:
    import jinja2

    def image(part: Part, figure: FigureSpec) -> dict[str, str | int]:
        png = written[f"{part.path(figure)}.png"]
        (pixels,) = struct.unpack_from(">I", png, 16)
        return {"data": base64.b64encode(png).decode(), "width": pixels * _PIXELS_AN_INCH // DPI}

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.tests["bold"] = lambda cell: isinstance(cell, Bold)
    environment.filters["settings"] = describe_settings
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    shown = [part for part in parts if part.tables or part.figures]
    return template.render(
        parts=shown, notes=notes, remarks=remarks, image=image, version=__version__
    )
