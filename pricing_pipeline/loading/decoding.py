"""Bytes to text, a block of whole lines at a time."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from charset_normalizer import from_bytes

from pricing_pipeline.core.errors import InputError

BLOCK_SIZE = 8 * 2**20
LONGEST_LINE = 8 * 2**20
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# How UTF-8's accents and punctuation look in Windows-1252. An id written both ways would become two products.
_MISREAD_UTF_8 = re.compile("Ã[\xa0-\xbf]|â€|â‚¬")  # noqa: RUF001


def text_blocks(file: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    """At least one. Every kind of line ending becomes a line feed."""
    refusal = InputError(
        f"{name} is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text throughout. Save it as UTF-8, or set "
        'encoding under [input], such as encoding = "cp1250".'
    )
    found = encoding or _encoding_of(file)
    if not found:
        raise refusal
    file.seek(0)
    with io.TextIOWrapper(file, found) as text:
        try:
            block = _next_block(text, name).removeprefix("\ufeff")
            while True:
                if "\0" in block or (found == "cp1252" and not encoding and _MISREAD_UTF_8.search(block)):
                    raise refusal
                yield block
                if not (block := _next_block(text, name)):
                    return
        except UnicodeError:
            raise refusal from None


def _next_block(text: io.TextIOWrapper, name: str) -> str:
    block, rest = text.read(BLOCK_SIZE), text.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE:
        raise InputError(f"{name} has a line of over {LONGEST_LINE:,} characters. Export it with a line for each row.")
    return block + rest


def _encoding_of(file: BinaryIO) -> str | None:
    """From the first stretch that can tell: UTF-16 shows at once, and the others only beyond ASCII."""
    sample = file.read(1024)
    if b"\0" not in sample:
        file.seek(0)
        blocks = iter(lambda: file.read(BLOCK_SIZE) + file.readline(LONGEST_LINE), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    matches = from_bytes(sample, cp_isolation=_USUAL_ENCODINGS, threshold=10.0)
    # The library ranks by how much a reading looks like prose, and so can put Windows-1252 above valid UTF-8.
    best = min(matches, key=lambda match: ("\0" in str(match), match.encoding != "utf_8"), default=None)
    return best.encoding if best else None
