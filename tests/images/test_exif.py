import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from sgplatform.images.decoding import ImageSettings, probe, read_image

ASKING = ImageSettings(place_and_time=True)
GRAZ = {
    GPS.GPSLatitudeRef: "N",
    GPS.GPSLatitude: (47.0, 4.0, 12.0),
    GPS.GPSLongitudeRef: "E",
    GPS.GPSLongitude: (15.0, 26.0, 24.0),
    GPS.GPSAltitude: 353.5,
}
PLACE = {"latitude": 47.07, "longitude": 15.44, "altitude": 353.5}


def exif_of(gps, taken=None, offset=None):
    exif, times = Image.Exif(), {Base.DateTimeOriginal: taken, Base.OffsetTimeOriginal: offset}
    exif[IFD.GPSInfo] = gps
    exif[IFD.Exif] = {tag: value for tag, value in times.items() if value}
    return exif


def saved(path, exif):
    Image.new("RGB", (40, 30), "teal").save(path, exif=exif)
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_place_and_time_are_read_only_when_asked_for(tmp_path, suffix):
    path = saved(tmp_path / f"a.{suffix}", exif_of(GRAZ, "2024:05:17 14:03:09", "+02:00").tobytes())
    assert probe(path, settings=ASKING).capture == PLACE | {"taken": "2024-05-17T14:03:09+02:00"}
    assert probe(path).capture == {}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {GPS.GPSLatitudeRef: "s", GPS.GPSLongitudeRef: "West", GPS.GPSAltitudeRef: b"\x01"},
            {name: -value for name, value in PLACE.items()},
        ),
        ({GPS.GPSLatitude: 47.07}, PLACE),
        ({GPS.GPSAltitude: IFDRational(0, 0)}, {"latitude": 47.07, "longitude": 15.44}),
        ({GPS.GPSLatitude: (IFDRational(0, 0),) * 3}, {}),
        ({GPS.GPSLatitude: (0.0,) * 3, GPS.GPSLongitude: (0.0,) * 3}, {}),
        ({GPS.GPSLatitude: (147.0, 0.0, 0.0)}, {}),
        ({GPS.GPSLongitudeRef: ""}, {}),
        ({GPS.GPSStatus: "V"}, {}),
    ],
)
def test_odd_positions(tmp_path, changes, expected):
    assert probe(saved(tmp_path / "a.jpg", exif_of(GRAZ | changes)), settings=ASKING).capture == expected


@pytest.mark.parametrize(
    ("written", "offset", "expected"),
    [
        ("2024:05:17 14:03:09\0", "   :  ", "2024-05-17T14:03:09"),
        ("2024-05-17T14:03:09", None, "2024-05-17T14:03:09"),
        ("0000:00:00 00:00:00", "+02:00", None),
        ("    :  :     :  :  ", None, None),
    ],
)
def test_odd_times(tmp_path, written, offset, expected):
    assert probe(saved(tmp_path / "a.jpg", exif_of({}, written, offset)), settings=ASKING).taken == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@given(st.dictionaries(st.integers(6, 230), st.integers(0, 255), max_size=12), st.integers(8, 400))
def test_damaged_exif_never_fails_a_file(tmp_path, suffix, damage, length):
    exif = exif_of(GRAZ, "2024:05:17 14:03:09")
    exif[Base.Orientation] = 6
    damaged = bytes(damage.get(place, byte) for place, byte in enumerate(exif.tobytes()[:length]))
    image, picture = read_image(saved(tmp_path / f"a.{suffix}", damaged), lambda *size: size, ASKING)
    assert picture.size == (image.width, image.height)
