"""Builds PDFs from content stream operators, for features that fpdf2 cannot write."""


def show_text(text, x=72, y=700):
    return f"BT /Helvetica 10 Tf {x} {y} Td ({text}) Tj ET\n"


def build_raw_pdf(*page_contents, annotations=(), mapped_alphabet="A"):
    """Return a PDF with a page for each content stream, and `annotations` on every page.

    The fonts are Helvetica, Symbol, PrivateUseSymbol and OpenSymbol, which map their codes to U+F0xx as Word
    and LibreOffice do, and Mapped, which maps Helvetica's glyphs from "A" on to `mapped_alphabet`.
    """
    objects = ["", ""]  # The catalog and the page tree.

    def add_object(body):
        objects.append(body)
        return f"{len(objects)} 0 R"

    def add_stream(content):
        return add_object(f"<</Length {len(content)}>>stream\n{content}\nendstream")

    def add_unicode_map(characters_by_code):
        pairs = "".join(f"<{code:02x}> <{ord(text):04x}>\n" for code, text in characters_by_code.items())
        return add_stream(f"begincmap\n{len(characters_by_code)} beginbfchar\n{pairs}endbfchar\nendcmap")

    helvetica = "/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding"
    private_use_map = add_unicode_map({code: chr(0xF000 + code) for code in range(0x21, 0xFF)})
    fonts = (
        f"/Helvetica<<{helvetica}>>/Symbol<</Subtype/Type1/BaseFont/Symbol>>"
        f"/PrivateUseSymbol<</Subtype/Type1/BaseFont/Symbol/ToUnicode {private_use_map}>>"
        f"/OpenSymbol<</Subtype/Type1/BaseFont/OpenSymbol/ToUnicode {private_use_map}"
        f"/Encoding/WinAnsiEncoding>>"
        f"/Mapped<<{helvetica}/ToUnicode {add_unicode_map(dict(enumerate(mapped_alphabet, 65)))}>>"
    ).replace("<<", "<</Type/Font")
    references = [add_object(f"<</Type/Annot{annotation}>>") for annotation in annotations]
    pages = [
        add_object(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<<{fonts}>>>>"
            f"/Contents {add_stream(content)}/Annots[{' '.join(references)}]>>"
        )
        for content in page_contents
    ]
    fields = [reference for reference, body in zip(references, annotations, strict=True) if "/Widget" in body]
    form = f"/AcroForm<</Fields[{' '.join(fields)}]>>" if fields else ""
    objects[0] = f"<</Type/Catalog/Pages 2 0 R{form}>>"
    objects[1] = f"<</Type/Pages/Kids[{' '.join(pages)}]/Count {len(pages)}>>"
    body = "".join(f"{number} 0 obj{text} endobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>".encode("latin-1")
