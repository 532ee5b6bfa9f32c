"""Turns the bytes that a build tree supplies into text that is safe to label and store."""

import zlib

MAX_NAME_LENGTH = 1024
UNKNOWN_PROJECT = "unknown"


def as_text(raw: bytes) -> str:
    """Bytes that are not UTF-8 become `\\xNN`. A huge name is cut, yet stays distinct."""
    text = raw[: MAX_NAME_LENGTH * 4 + 1].decode(errors="backslashreplace").replace("\0", "\\x00")
    if len(text) <= MAX_NAME_LENGTH:
        return text
    return f"{text[: MAX_NAME_LENGTH - 11]}...{zlib.crc32(raw):08x}"
