"""What is used of a file's EXIF. Cameras and editors write all sorts, and an odd value counts as missing."""

import math
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image
from PIL.ExifTags import GPS, IFD, Base


def orientation_of(picture: Image.Image) -> int:
    with suppress(Exception):
        if (orientation := picture.getexif().get(ExifTags.Base.Orientation)) in range(1, 9):
            return int(orientation or 1)
    return 1


def place_and_time(picture: Image.Image) -> dict[str, Any]:
    """Those of `latitude`, `longitude`, `altitude` and `taken` that the file gives."""
    found: dict[str, Any] = {}
    with suppress(Exception):
        gps = picture.getexif().get_ifd(IFD.GPSInfo)
        latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "NS")
        longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "EW")
        # A receiver without a fix writes zeros, or the status "void".
        fixed = (latitude or longitude) and _text(gps.get(GPS.GPSStatus, "")) != "V"
        if fixed and abs(latitude) <= 90 and abs(longitude) <= 180:
            found |= {"latitude": latitude, "longitude": longitude}
            if math.isfinite(metres := float(gps[GPS.GPSAltitude])):
                found["altitude"] = -metres if gps.get(GPS.GPSAltitudeRef) in (1, b"\x01") else metres
    with suppress(Exception):
        tags = picture.getexif().get_ifd(IFD.Exif)
        written = _text(tags[Base.DateTimeOriginal])
        found["taken"] = datetime.fromisoformat(written[:10].replace(":", "-") + written[10:]).isoformat()
        found["taken"] = datetime.fromisoformat(
            found["taken"] + _text(tags[Base.OffsetTimeOriginal])
        ).isoformat()
    return found


def _degrees(parts: Any, side: str | bytes, sides: str) -> float:
    parts = parts if isinstance(parts, tuple) else (parts,)
    degrees = sum(float(part) / 60**place for place, part in enumerate(parts))
    return round(abs(degrees) * {sides[0]: 1, sides[1]: -1}[_text(side)[0]], 8)


def _text(value: str | bytes) -> str:
    return (value.decode() if isinstance(value, bytes) else value).strip("\0 ").upper()
