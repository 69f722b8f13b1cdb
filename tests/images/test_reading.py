import os
import time

import numpy as np
import pytest
from PIL import ExifTags, Image
from skimage import data

from sgplatform.drawing.canvas import picture_of
from sgplatform.errors import InputError
from sgplatform.images.decoding import ImageSettings, file_digest, probe, read_upright
from sgplatform.images.finding import find_images

CLEAN = Image.fromarray(data.chelsea())
GREY = CLEAN.convert("L")
Turn = Image.Transpose
STORED_AS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_90,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_270,
}


def difference(picture, clean):
    assert (picture.mode, picture.size) == ("RGB", clean.size)
    return np.abs(np.asarray(picture, float) - np.asarray(clean.convert("RGB"))).mean()


def deep(factor, dtype):
    return Image.fromarray((np.asarray(GREY, float) * factor).astype(dtype))


@pytest.mark.parametrize(
    ("name", "picture", "clean", "tolerance"),
    [
        ("a b.JPG", CLEAN, CLEAN, 4),
        ("猫.png", CLEAN, CLEAN, 0),
        ("a.webp", CLEAN, CLEAN, 4),
        ("a.tiff", CLEAN, CLEAN, 0),
        ("a.bmp", CLEAN, CLEAN, 0),
        ("a.gif", CLEAN, CLEAN, 4),
        ("palette.png", CLEAN.quantize(), CLEAN, 4),
        ("rgba.png", CLEAN.convert("RGBA"), CLEAN, 0),
        ("cmyk.jpg", CLEAN.convert("CMYK"), CLEAN, 4),
        ("cmyk.tif", CLEAN.convert("CMYK"), CLEAN, 0),
        ("grey.png", GREY, GREY, 0),
        ("grey-alpha.png", GREY.convert("LA"), GREY, 0),
        ("16.png", deep(257, np.uint16), GREY, 0),
        ("16.tif", deep(257, ">u2"), GREY, 0),
        ("12-in-16.png", deep(16, np.uint16), GREY, 0),
        ("8-in-32.tif", deep(1, np.int32), GREY, 0),
        ("float.tif", deep(1 / 255, np.float32), GREY, 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_format_and_mode_gives_the_clean_picture(tmp_path, name, picture, clean, tolerance):
    picture.save(tmp_path / name)
    assert difference(read_upright(tmp_path / name), clean) <= tolerance


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"turned.{suffix}", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    CLEAN.transpose(STORED_AS[orientation]).save(path, exif=exif, compress_level=1, method=0)
    image = probe(path)
    assert (image.width, image.height, image.orientation) == (*CLEAN.size, orientation)
    assert difference(read_upright(path), CLEAN) < 4
    assert difference(read_upright(path, (96, 64)), CLEAN.resize((96, 64), Image.Resampling.BILINEAR)) < 4


@pytest.mark.parametrize("mode", ["L", "RGBA", "CMYK"])
def test_a_turned_uncompressed_tiff(tmp_path, mode):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    GREY.transpose(STORED_AS[6]).convert(mode).save(tmp_path / "a.tif", exif=exif)
    assert difference(read_upright(tmp_path / "a.tif"), GREY) == 0


def test_what_transparency_hides_is_not_seen(tmp_path):
    hidden = CLEAN.convert("RGBA")
    hidden.putalpha(0)
    hidden.save(tmp_path / "a.png")
    assert np.asarray(read_upright(tmp_path / "a.png")).min() == 255


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp", "gif"])
@pytest.mark.parametrize("share", [0, 0.002, 0.5])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_file_is_named(tmp_path, suffix, share):
    path = tmp_path / f"cut.{suffix}"
    CLEAN.save(path)
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(InputError, match=rf"cut\.{suffix}: \w"):
        read_upright(path, (64, 64))


def test_finding(tmp_path):
    for name in ("a.JPG", "notes.txt", "._a.JPG", "sub [1]/b.png", ".cache/c.png", "bare"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.jpg").symlink_to(tmp_path / "nowhere")
    (tmp_path / os.fsdecode(b"caf\xe9.jpg")).touch()

    found = find_images([tmp_path, tmp_path / "a.JPG", tmp_path / "bare", tmp_path / "*.gif"])
    assert [file.name for file in found.files] == ["a.JPG", "b.png", "bare"]
    assert [failure.path.name for failure in found.failures] == ["caf\\xe9.jpg", "gone.jpg", "*.gif"]
    assert found.ignored[".txt"] == 1
    assert [file.name for file in find_images(tmp_path / "sub [1]").files] == ["b.png"]
    assert [file.name for file in find_images(f"{tmp_path}/s*/*.png").files] == ["b.png"]
    with pytest.raises(InputError, match="no such file"):
        find_images("").require_files()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "gif"])
def test_our_limit_counts_and_not_pillows(tmp_path, suffix, monkeypatch):
    CLEAN.save(path := tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert difference(read_upright(path), CLEAN) < 4
    assert Image.MAX_IMAGE_PIXELS == 1000
    os.truncate(path, 2000)  # the header is enough to refuse it
    with pytest.raises(InputError, match=rf"a\.{suffix}: 451×300 .* limit of 0.1; raise max_megapixels"):
        probe(path, settings=ImageSettings(0.1))


def test_a_file_of_14000_pixels_a_side_gives_a_thumbnail(tmp_path):
    Image.new("L", (14_000, 14_000), 90).save(tmp_path / "mosaic.jpg")
    assert picture_of(probe(tmp_path / "mosaic.jpg"), 300).getcolors() == [(300 * 300, (90, 90, 90))]


def test_a_remembered_hash_notices_an_edit_that_keeps_size_and_date(tmp_path, monkeypatch):
    (path := tmp_path / "a.jpg").write_text("old")
    os.utime(path, (0, 0))
    monkeypatch.setattr(time, "time", lambda: 1e12)
    before = file_digest(path)
    time.sleep(0.02)
    path.write_text("new")
    os.utime(path, (0, 0))
    assert file_digest(path) != before
