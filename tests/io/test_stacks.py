import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, ImageSequence

from chainsdask.core.errors import UnreadableError
from chainsdask.core.records import Frame
from chainsdask.io.frames import index_of, read_frame, read_frames
from tests.io.clips import shown
from tests.support import numbered_frame


def test_a_tiff_stack_is_a_sequence(tmp_path):
    first, *rest = (Image.fromarray(numbered_frame(n)[..., 0].astype(np.uint16) * 16) for n in range(1, 7))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert index_of(str(tmp_path / "stack.tif")).count == 6
    assert shown(tmp_path / "stack.tif", [0, 4, 5]) == [1, 5, 6]


COLOUR = np.stack([numbered_frame(number) for number in range(1, 13)])
GREY = COLOUR[..., 0]
TWO_CHANNELS = np.stack([GREY, GREY // 8], axis=1)
ALL = list(range(1, 13))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (GREY, {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}),
        (GREY.astype(">u2") * 16, {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": "ZYX"}}),
        (TWO_CHANNELS, {"imagej": True, "metadata": {"axes": "TCYX"}}),
        (GREY, {"imagej": True}),
        (TWO_CHANNELS.swapaxes(0, 1), {"ome": True, "metadata": {"axes": "CTYX"}}),
        (GREY, {"ome": True, "metadata": {"axes": "TYX"}, "compression": "zlib"}),
        (GREY, {"bigtiff": True, "metadata": None}),
        (GREY, {"truncate": True}),
        (GREY[..., None], {"photometric": "minisblack"}),
        (GREY / 255, {"tile": (32, 32)}),
        (COLOUR, {"compression": "jpeg"}),
        (COLOUR.astype(np.uint16) * 16, {"compression": "lzw"}),
        (np.moveaxis(COLOUR, 3, 1), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_a_stack_has_a_frame_for_each_time_point(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "stack.tif", pixels, **options)
    index = index_of(str(tmp_path / "stack.tif"))
    assert (index.count, index.fault) == (12, "")
    assert shown(tmp_path / "stack.tif", range(12)) == ALL


def test_two_channels_are_magenta_and_green(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", TWO_CHANNELS[0], imagej=True, metadata={"axes": "CYX"})
    assert index_of(str(tmp_path / "a.tif")).count == 1
    assert read_frame(Frame(str(tmp_path / "a.tif")))[0, 0].tolist() == [255, 31, 255]


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
        *(("RGB", {"compression": name}) for name in ("tiff_lzw", "jpeg", "packbits")),
        *(("L", {"tiffinfo": {274: orientation}}) for orientation in range(2, 9)),
    ],
)
def test_pages_have_the_pixels_that_pillow_gives(tmp_path, rng, mode, options):
    first, *rest = (Image.fromarray(pixels).convert(mode) for pixels in rng.integers(0, 256, (3, 24, 32, 3), np.uint8))
    path = str(tmp_path / "stack.tif")
    first.save(path, save_all=True, append_images=rest, **options)
    with open(path, "rb") as file, Image.open(file) as image:
        expected = [np.asarray(ImageOps.exif_transpose(page).convert("RGB")) for page in ImageSequence.Iterator(image)]
    np.testing.assert_array_equal([one.image for one in read_frames(path, index_of(path), range(3))], expected)


def test_pages_that_were_written_one_by_one_are_frames_but_thumbnails_are_not(tmp_path):
    with tifffile.TiffWriter(tmp_path / "stack.tif") as writer:
        for pixels in GREY:
            writer.write(pixels)
        writer.write(GREY[0, ::4, ::4], subfiletype=1)
    assert index_of(str(tmp_path / "stack.tif")).count == 12
    assert shown(tmp_path / "stack.tif", range(12)) == ALL


def test_imagejs_interval_gives_times(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, imagej=True, metadata={"axes": "TYX", "finterval": 0.25})
    assert index_of(str(tmp_path / "a.tif")).rate == 4


@pytest.mark.parametrize(
    ("shape", "axes", "cause"),
    [((4, 3), "TZYX", "4 time points by 3 slices"), ((3, 4), "TCYX", "4 channels")],
)
def test_ambiguous_axes_are_refused(tmp_path, shape, axes, cause):
    tifffile.imwrite(tmp_path / "a.tif", GREY.reshape(*shape, 64, 96), imagej=True, metadata={"axes": axes})
    with pytest.raises(UnreadableError, match=cause):
        index_of(str(tmp_path / "a.tif"))


def test_several_positions_are_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as writer:
        for half in (GREY[:6], GREY[6:]):
            writer.write(half, metadata={"axes": "TYX"})
    with pytest.raises(UnreadableError, match="2 series"):
        index_of(str(tmp_path / "a.ome.tif"))


@pytest.mark.parametrize("writer", ["imagej", "one directory", "shaped", "ome", "pillow"])
def test_a_stack_that_is_cut_short_lists_its_loss(tmp_path, writer):
    path = tmp_path / "stack.tif"
    if writer == "pillow":
        Image.fromarray(GREY[0]).save(path, save_all=True, append_images=map(Image.fromarray, GREY[1:]))
    else:
        options = {"imagej": writer in ("imagej", "one directory"), "truncate": writer == "one directory"}
        tifffile.imwrite(path, GREY, ome=writer == "ome", metadata={"axes": "TYX"}, **options)
    path.write_bytes(path.read_bytes()[: int(5.5 * GREY[0].size)])
    found = shown(path, range(index_of(str(path)).count))
    kept = found.index(None)
    assert kept >= (1 if writer in ("shaped", "ome") else 5)
    assert found[:kept] == ALL[:kept]
    assert not any(found[kept:])


def test_each_file_of_an_ome_set_gives_its_own_frames(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{6 * part}" IFD="0" PlaneCount="6"><UUID FileName="{part}.ome.tif">urn:uuid:{part}</UUID>'
        "</TiffData>"
        for part in (0, 1)
    )
    for part in (0, 1):
        description = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{part}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="96" SizeY="64" '
            f'SizeC="1" SizeZ="1" SizeT="12"><Channel ID="Channel:0"/>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{part}.ome.tif", GREY[6 * part :][:6], description=description, metadata=None)
    for part in (0, 1):
        path = tmp_path / f"{part}.ome.tif"
        assert shown(path, range(index_of(str(path)).count)) == ALL[6 * part :][:6]


def test_a_single_deep_image_may_store_each_colour_apart(tmp_path, rng):
    pixels = rng.integers(0, 256, (24, 32, 3), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(pixels, 2, 0) * 257, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(read_frame(Frame(str(tmp_path / "a.tif"))), pixels)
