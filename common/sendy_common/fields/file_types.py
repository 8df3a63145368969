"""The media type of a file, by its name. The machine's own table is never read, so every replica guesses alike."""

import mimetypes

UNKNOWN = "application/octet-stream"

_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument"
# What people attach, where Python's table lacks it or differs from one version to the next.
_COMMON = {
    "7z": "application/x-7z-compressed",
    "avif": "image/avif",
    "bmp": "image/bmp",
    "docx": f"{_OFFICE}.wordprocessingml.document",
    "epub": "application/epub+zip",
    "flac": "audio/flac",
    "gz": "application/gzip",
    "heic": "image/heic",
    "ical": "text/calendar",
    "ics": "text/calendar",
    "js": "text/javascript",
    "log": "text/plain",
    "m4a": "audio/mp4",
    "md": "text/markdown",
    "msg": "application/vnd.ms-outlook",
    "odg": f"{_OPEN_DOCUMENT}.graphics",
    "odp": f"{_OPEN_DOCUMENT}.presentation",
    "ods": f"{_OPEN_DOCUMENT}.spreadsheet",
    "odt": f"{_OPEN_DOCUMENT}.text",
    "ogg": "audio/ogg",
    "pkpass": "application/vnd.apple.pkpass",
    "pptx": f"{_OFFICE}.presentationml.presentation",
    "rar": "application/vnd.rar",
    "rtf": "application/rtf",
    "tgz": "application/gzip",
    "vcf": "text/vcard",
    "webp": "image/webp",
    "xlsm": "application/vnd.ms-excel.sheet.macroEnabled.12",
    "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    "yaml": "application/yaml",
    "yml": "application/yaml",
}
_PYTHONS = mimetypes.MimeTypes().types_map[True]


def of_name(filename: str) -> str:
    extension = filename.rpartition(".")[2].strip().lower()
    return _COMMON.get(extension) or _PYTHONS.get(f".{extension}", UNKNOWN)
