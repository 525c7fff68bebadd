"""Bytes to text."""

from charset_normalizer import from_bytes

from pricing_pipeline.errors import InputError

_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def decode(content: bytes, name: str, encoding: str | None) -> str:
    """With every kind of line ending as a line feed."""
    matches = from_bytes(content, cp_isolation=[encoding] if encoding else _USUAL_ENCODINGS, threshold=10.0)
    # The library ranks by how much a reading looks like prose, and so can put Windows-1252 above valid UTF-8.
    text = str(min(matches, key=lambda match: ("\0" in str(match), match.encoding != "utf_8"), default="\0"))
    if "\0" in text:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. Save it as UTF-8, or set "
            'encoding under [input], such as encoding = "cp1250".'
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
