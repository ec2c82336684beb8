"""Opens Office Open XML packages."""

import re
from io import BytesIO
from typing import Any
from zipfile import ZipFile

Element = Any  # lxml has no type annotations.

COMPATIBILITY_NAMESPACE = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
RELATIONSHIP_NAMESPACE = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"

_STRICT_NAMESPACE_PATTERN = re.compile(rb"""(?<=["'])http://purl\.oclc\.org/ooxml/(\w+)/""")


def convert_to_transitional(data: bytes) -> BytesIO:
    """Return `data` with transitional namespaces, which python-docx and python-pptx require."""
    with ZipFile(BytesIO(data)) as source:
        if not _STRICT_NAMESPACE_PATTERN.search(source.read("_rels/.rels")):
            return BytesIO(data)
        output = BytesIO()
        with ZipFile(output, "w") as target:
            for name in source.namelist():
                content = source.read(name)
                if name.endswith((".xml", ".rels")):
                    content = _STRICT_NAMESPACE_PATTERN.sub(
                        rb"http://schemas.openxmlformats.org/\1/2006/", content
                    )
                target.writestr(name, content)
    return output


def get_local_name(element: Element) -> str:
    """Return the tag of `element` without its namespace."""
    return str(element.tag).rpartition("}")[2]
