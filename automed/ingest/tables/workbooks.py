"""Details of a workbook's XML that calamine does not pass on, and a patient's id depends on."""

import io
import re
import zipfile
from collections.abc import Mapping
from xml.etree import ElementTree

Parts = Mapping[str, bytes]
"""The files in a workbook's archive."""

_PADDED_ODS = re.compile(rb'office:value-type="float" office:value="\d+"([^>]*>\s*<text:p>0\d+<)')
_WHOLE_XLSX = re.compile(
    rb'<c (r="\w+") s="(\d+)"(?: t="n")?>(?:<f[^>]*?(?:/>|>[^<]*</f>))?<v>(\d+)<'
)


def with_leading_zeros(parts: Parts) -> io.BytesIO | None:
    """The workbook with text for each number that is shown as 007. None if it has no such."""
    widths = _padded_styles(parts.get("xl/styles.xml", b"<none/>"))

    def as_shown(cell: re.Match[bytes]) -> bytes:
        width = widths.get(int(cell[2]))
        return b'<c %b t="str"><v>%b<' % (cell[1], cell[3].zfill(width)) if width else cell[0]

    changed = dict(parts)
    for name, xml in parts.items():
        if name == "content.xml":
            changed[name] = _PADDED_ODS.sub(rb'office:value-type="string"\1', xml)
        elif widths and name.startswith("xl/worksheets/"):
            changed[name] = _WHOLE_XLSX.sub(as_shown, xml)
    if changed == parts:
        return None
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in changed.items():
            archive.writestr(name, content)
    packed.seek(0)
    return packed


def has_merged_ods_cells(parts: Parts) -> bool:
    """Whether the workbook is an .ods file with a cell that spans rows."""
    return bool(re.search(rb'number-rows-spanned="(?!1")', parts.get("content.xml", b"")))


def has_blank_formulas(parts: Parts) -> bool:
    """Whether a program wrote formulas into it without working them out."""
    blank = rb'<c (?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
    return any(re.search(blank, xml) for name, xml in parts.items() if "/worksheets/" in name)


def _padded_styles(xml: bytes) -> dict[int, int]:
    styles = ElementTree.fromstring(xml)
    codes = {f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/*")}
    used = (codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*"))
    return {style: len(code) for style, code in enumerate(used) if re.fullmatch("00+", code)}
