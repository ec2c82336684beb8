"""Reads the visible annotations of a PDF page: form values, typed text, stamps and strike-outs."""

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from app.providers.parsers.pdf.graphics import Rectangle
from app.providers.parsers.text_format import collapse_whitespace

_CHECKED_BOX, _UNCHECKED_BOX = "☒", "☐"
_INVISIBLE_FLAGS = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_MAX_DRAWN_STRIKE_POINTS = 10


class Field(NamedTuple):
    """Text that an annotation displays within `bounds`."""

    text: str
    bounds: Rectangle

    @property
    def is_checkbox(self) -> bool:
        return self.text in (_CHECKED_BOX, _UNCHECKED_BOX)

    def is_on_line(self, baseline: float, font_size: float) -> bool:
        """Return whether the field's first line is at the height of the text that has `baseline`."""
        _, bottom, _, top = self.bounds
        return max(bottom, top - 2.5 * font_size) < baseline + font_size / 3 < top


@dataclass(slots=True)
class PageAnnotations:
    """The text that annotations display, and the center lines of those that may strike text out."""

    fields: list[Field] = field(default_factory=list)
    strokes: list[Rectangle] = field(default_factory=list)
    comment_count: int = 0  # Notes whose text a viewer shows only on request.


def read_annotations(page: pypdfium2.PdfPage, matrix: pypdfium2.PdfMatrix) -> PageAnnotations:
    """Return the annotations of `page`, whose content has been transformed by `matrix`."""
    annotations = PageAnnotations()
    for index in range(pdfium.FPDFPage_GetAnnotCount(page.raw)):
        annotation = pdfium.FPDFPage_GetAnnot(page.raw, index)
        try:
            subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
            is_ignored = subtype in (pdfium.FPDF_ANNOT_LINK, pdfium.FPDF_ANNOT_POPUP)
            if not is_ignored and not pdfium.FPDFAnnot_GetFlags(annotation) & _INVISIBLE_FLAGS:
                _add_annotation(annotations, annotation, subtype, page, matrix)
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)
    return annotations


def _add_annotation(
    annotations: PageAnnotations,
    annotation: Any,
    subtype: int,
    page: pypdfium2.PdfPage,
    matrix: pypdfium2.PdfMatrix,
) -> None:
    rect = pdfium.FS_RECTF()
    pdfium.FPDFAnnot_GetRect(annotation, rect)
    bounds = Rectangle(*matrix.on_rect(rect.left, rect.bottom, rect.right, rect.top))
    contents = _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    text = ""
    match subtype:
        case pdfium.FPDF_ANNOT_WIDGET:
            text = _read_widget_value(page.formenv, annotation) if page.formenv else ""
        case pdfium.FPDF_ANNOT_FREETEXT:
            text = contents
        case pdfium.FPDF_ANNOT_STAMP:
            name = _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Name")
            # A predefined stamp is named after its text, as in "NotApproved" or "SBVoid".
            is_predefined = re.fullmatch("(?:S[BH])?((?:[A-Z][a-z]+)+)", name)
            label = re.sub("(?<=.)(?=[A-Z])", " ", is_predefined[1]) if is_predefined else contents
            text = f"[Stamp: {label}]" if label else ""
        case pdfium.FPDF_ANNOT_STRIKEOUT:
            annotations.strokes += map(_get_center_line, _read_quads(annotation, matrix) or [bounds])
        case pdfium.FPDF_ANNOT_LINE | pdfium.FPDF_ANNOT_INK:
            if bounds.top - bounds.bottom < _MAX_DRAWN_STRIKE_POINTS:
                annotations.strokes.append(_get_center_line(bounds))
        case pdfium.FPDF_ANNOT_CARET if contents:
            text = f"[Inserted: {contents}]"
        case _:
            annotations.comment_count += bool(contents)
    if text and bounds.area:
        annotations.fields.append(Field(text, bounds))


def _read_widget_value(form: Any, widget: Any) -> str:
    field_type = pdfium.FPDFAnnot_GetFormFieldType(form, widget)
    if field_type in (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON):
        # The appearance state is what a viewer draws. Without one, the field's value decides.
        state = _read_string(pdfium.FPDFAnnot_GetStringValue, widget, b"AS")
        is_checked = (state or _read_string(pdfium.FPDFAnnot_GetFormFieldValue, form, widget)) not in (
            "",
            "Off",
        )
        return _CHECKED_BOX if is_checked else _UNCHECKED_BOX
    if field_type in (pdfium.FPDF_FORMFIELD_COMBOBOX, pdfium.FPDF_FORMFIELD_LISTBOX):
        # The value is an option's export value, which may differ from the displayed label.
        if labels := [
            _read_string(pdfium.FPDFAnnot_GetOptionLabel, form, widget, index)
            for index in range(pdfium.FPDFAnnot_GetOptionCount(form, widget))
            if pdfium.FPDFAnnot_IsOptionSelected(form, widget, index)
        ]:
            return ", ".join(labels)
    elif (
        field_type != pdfium.FPDF_FORMFIELD_TEXTFIELD
        or pdfium.FPDFAnnot_GetFormFieldFlags(form, widget) & pdfium.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    return _read_string(pdfium.FPDFAnnot_GetFormFieldValue, form, widget)


def _read_quads(annotation: Any, matrix: pypdfium2.PdfMatrix) -> list[Rectangle]:
    """Return the bounds of each line of text that a markup annotation covers."""
    rectangles, quad = [], pdfium.FS_QUADPOINTSF()
    for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
        pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        rectangles.append(Rectangle(*matrix.on_rect(min(xs), min(ys), max(xs), max(ys))))
    return rectangles


def _get_center_line(bounds: Rectangle) -> Rectangle:
    return bounds._replace(bottom=bounds.center_y, top=bounds.center_y)


def _read_string(getter: Callable[..., int], *arguments: object) -> str:
    """Return the result of a PDFium `getter` that writes UTF-16 to a buffer, on one line."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), len(buffer))
    return collapse_whitespace(buffer.raw[:-2].decode("utf-16-le", "ignore"))
