"""Telling a video's container by its first bytes. The names are FFmpeg's."""

HEAD_BYTES = 512

_QUICKTIME_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"pnot")
_STILL_BRANDS = (b"heic", b"heix", b"mif1", b"avif")
_UNREAD = {
    b"\x1a\x45\xdf\xa3": "Matroska or WebM",
    b"\x30\x26\xb2\x75": "Windows Media",
    b"FLV\x01": "Flash",
}
_SYNC_BYTES = b"\x47" * 3


def video_container(head: bytes) -> str | None:
    """Of MP4, MOV and AVI."""
    if head[4:8] in _QUICKTIME_BOXES and head[8:12] not in _STILL_BRANDS:
        return "mov"
    return "avi" if head.startswith(b"RIFF") and head[8:12] == b"AVI " else None


def mpeg_container(head: bytes) -> str | None:
    """Of the streams that DICOM may hold besides. Blu-ray puts four bytes before each packet of 188."""
    if head.startswith((b"\0\0\1\xba", b"\0\0\1\xe0")):
        return "mpeg"
    return "mpegts" if _SYNC_BYTES in (head[0:377:188], head[4:389:192]) else None


def unread_container(head: bytes) -> str | None:
    """What a user calls it, if it is a video of another kind."""
    return _UNREAD.get(head[:4]) or ("MPEG" if mpeg_container(head) else None)
