"""Finds the images and paths that a PDF page draws."""

import ctypes
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

_MAX_STROKE_POINTS = 8
_RECTANGLE_SEGMENT_COUNTS = (4, 5)


class Rectangle(NamedTuple):
    """A rectangle in page coordinates, whose y axis points up."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def center_y(self) -> float:
        return (self.bottom + self.top) / 2

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.top - self.bottom)


class DrawnPath(NamedTuple):
    bounds: Rectangle
    is_outline: bool  # If true, the path is a stroked rectangle.


@dataclass(slots=True)
class PageGraphics:
    """The images and paths of a page, including those in its Form XObjects."""

    images: list[Rectangle] = field(default_factory=list)
    paths: list[DrawnPath] = field(default_factory=list)

    def find_horizontal_strokes(self) -> list[Rectangle]:
        return [
            bounds
            for bounds, _ in self.paths
            if bounds.top - bounds.bottom < _MAX_STROKE_POINTS
            and 1.5 * (bounds.top - bounds.bottom) < bounds.right - bounds.left
        ]


def read_graphics(page: pypdfium2.PdfPage) -> PageGraphics:
    graphics = PageGraphics()
    count = pdfium.FPDFPage_CountObjects(page.raw)
    _add_objects(graphics, [pdfium.FPDFPage_GetObject(page.raw, index) for index in range(count)], None)
    return graphics


def _add_objects(graphics: PageGraphics, objects: list[Any], matrix: pypdfium2.PdfMatrix | None) -> None:
    """Add `objects` to `graphics`. `matrix` maps the coordinates of their Form XObject to the page's."""
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    for page_object, object_type in zip(objects, map(pdfium.FPDFPageObj_GetType, objects), strict=True):
        if object_type == pdfium.FPDF_PAGEOBJ_TEXT:
            continue
        if object_type == pdfium.FPDF_PAGEOBJ_FORM:
            raw_matrix = pdfium.FS_MATRIX()
            pdfium.FPDFPageObj_GetMatrix(page_object, raw_matrix)
            form_matrix = pypdfium2.PdfMatrix.from_raw(raw_matrix)
            count = pdfium.FPDFFormObj_CountObjects(page_object)
            children = [pdfium.FPDFFormObj_GetObject(page_object, index) for index in range(count)]
            _add_objects(graphics, children, form_matrix.multiply(matrix) if matrix else form_matrix)
            continue
        pdfium.FPDFPageObj_GetBounds(page_object, left, bottom, right, top)
        bounds = left.value, bottom.value, right.value, top.value
        if matrix:
            bounds = matrix.on_rect(*bounds)
        if object_type == pdfium.FPDF_PAGEOBJ_IMAGE:
            graphics.images.append(Rectangle(*bounds))
        elif object_type == pdfium.FPDF_PAGEOBJ_PATH:
            pdfium.FPDFPath_GetDrawMode(page_object, fill_mode, is_stroked)
            is_outline = (
                bool(is_stroked.value)
                and pdfium.FPDFPath_CountSegments(page_object) in _RECTANGLE_SEGMENT_COUNTS
            )
            graphics.paths.append(DrawnPath(Rectangle(*bounds), is_outline))
