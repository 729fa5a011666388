import struct
import zlib

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.dataset import FileMetaDataset

from agentbench.core.errors import BadImage
from agentbench.core.image import load_picture
from agentbench.core.tool import Scene
from agentbench.tools.glaucoma.outline import outline_disc_and_cup
from agentbench.tools.imaging.landmarks import locate_landmarks
from tests.support.data import retina
from tests.support.server import images_of

UNDO = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 8: "ROTATE_270"}


def turned(orientation):
    def save(image, path):
        exif = Image.Exif()
        exif[0x0112], exif[0x010E] = orientation, "Jane Secret"
        image.transpose(Image.Transpose[UNDO[orientation]]).save(path, "JPEG", quality=95, exif=exif)

    return save


def dicom(interpretation):
    def save(image, path):
        file = pydicom.Dataset()
        file.file_meta = FileMetaDataset()
        file.SOPClassUID, file.PatientName = "1.2.840.10008.5.1.4.1.1.77.1.5.1", "Jane Secret"
        values = (
            np.asarray(image) if interpretation == "RGB" else 4095 - np.asarray(image.convert("L")).astype("u2") * 16
        )
        file.set_pixel_data(values, interpretation, 8 if interpretation == "RGB" else 12)
        file.save_as(path, enforce_file_format=True)

    return save


def deep(gain):
    return lambda image, path: path.write_bytes(
        cv2.imencode(".png", np.asarray(image)[..., ::-1].astype("u2") * gain)[1]
    )


def clear_surround(image, path):
    pixels = np.dstack([np.asarray(image), np.full(image.size, 255, np.uint8)])
    pixels[pixels[..., :3].max(axis=2) < 10] = (255, 255, 255, 0)
    Image.fromarray(pixels).save(path, "PNG")


FORMS = {
    **{kind: lambda image, path, kind=kind: image.save(path, kind, quality=95) for kind in ("JPEG", "WEBP")},
    **{kind: lambda image, path, kind=kind: image.save(path, kind) for kind in ("TIFF", "BMP")},
    "grey": lambda image, path: image.convert("L").save(path, "PNG"),
    "palette": lambda image, path: image.quantize(256).save(path, "PNG"),
    "CMYK": lambda image, path: image.convert("CMYK").save(path, "JPEG", quality=95),
    "RGBA": clear_surround,
    "16-bit grey": lambda image, path: Image.fromarray(np.asarray(image.convert("L")).astype("u2") * 257).save(
        path, "TIFF"
    ),
    "16-bit colour": deep(257),
    "12 bits in 16": deep(16),
    "DICOM": dicom("RGB"),
    "inverted DICOM": dicom("MONOCHROME1"),
    **{f"EXIF {number}": turned(number) for number in UNDO},
}


def reading(path):
    scene = Scene(load_picture(path))
    return locate_landmarks(scene).eye, outline_disc_and_cup(scene).vertical_cdr


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    retina(1000).save(path := tmp_path_factory.mktemp("clean") / "eye.png")
    return reading(path)


@pytest.mark.parametrize("form", FORMS)
def test_one_eye_reads_alike_in_every_form_whatever_its_name(form, clean, tmp_path):
    FORMS[form](retina(1000), path := tmp_path / "глаз 眼.JPG")
    assert reading(path) == ("left", pytest.approx(clean[1], abs=0.02))


def test_both_jpeg_decoders_give_the_same_pixels(tmp_path):
    retina().save(path := tmp_path / "eye.jpg")
    assert np.array_equal(load_picture(path).pixels, np.asarray(Image.open(path)))


def test_no_metadata_reaches_a_model_or_a_run(cli, server, tmp_path):
    (folder := tmp_path / "in").mkdir()
    FORMS["DICOM"](retina(200), folder / "a.dcm")
    FORMS["EXIF 6"](retina(200), folder / "b.jpg")
    assert all(b"Jane Secret" in path.read_bytes() for path in folder.iterdir())
    cli.run("--graph", "single_shot", "--data", folder, *server.flags)
    stored = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(b"Secret" in path.read_bytes() for path in stored)
    assert all(not Image.open(path).getexif() for path in stored if path.suffix in (".png", ".jpg"))
    assert all(url.startswith("data:image/png") for body in server.requests for url in images_of(body))


def test_a_cut_off_jpeg_is_refused(tmp_path):
    retina().save(path := tmp_path / "eye.jpg")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(BadImage, match=r"eye\.jpg: cannot be read"):
        load_picture(path)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 10_000, 10_000, 8, 2, 0, 0, 0))
    (path := tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(BadImage, match="limit of 80,000,000 pixels"):
        load_picture(path)


def test_too_many_bytes_are_refused_unread(tmp_path):
    with (path := tmp_path / "huge.tif").open("wb") as stream:
        stream.truncate(600 * 2**20)
    with pytest.raises(BadImage, match="limit of 512 MB"):
        load_picture(path)
