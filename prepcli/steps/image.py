"""Image files as pixels."""

import os
import warnings
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from prepcli.data.batch import Batch, Context, OutputColumn
from prepcli.data.column_data import ColumnData
from prepcli.data.errors import UsageError, needs_extra
from prepcli.data.limits import MAX_IMAGE_PIXELS, MAX_MATRIX_COLUMNS
from prepcli.data.matrix import DenseData
from prepcli.data.messages import quoted
from prepcli.data.values.text import as_text
from prepcli.steps.base import AtLeastOne, ColumnStep, Results, Traits, numbered_names, require

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_FORMATS = "JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM"  # Not all of Pillow's: EPS runs a program.
_VALUES_PER_TASK = 2**22
_MOST_TASK_ROWS = 1024  # Decoding is slow, so even tiny outputs are shared among the cores.
_TOO_LARGE = f"is an image of more than {MAX_IMAGE_PIXELS:,} pixels"
_FILTERS_LOCK = Lock()  # All threads share the warning filters.


class _BadImageError(Exception):
    """Its text follows the file's name in a message."""


class Image(ColumnStep, frozen=True):
    """Read a column of file names as pixels from 0 to 255, `c_0`, `c_1` and so on. Needs the extra `image`.

    The names are relative to `root`, a folder that is relative to the recipe. No file outside it is opened,
    not even through a link. JPEG, PNG, GIF, BMP, TIFF, WebP and PPM files are read; of several frames, the
    first. An image is turned upright as its EXIF data says, put on white if it is transparent, and resized
    (bicubic) to `size: [height, width]`. `crop: center` first cuts it to that shape, and `none` stretches it.

    Pixels go row by row, each as red, green and blue, or as one value with `gray`. A file that is absent,
    unreadable, outside `root` or larger than 67 megapixels is a bad value. A missing name stays missing.
    """

    example = "columns:\n  photo: [image: {root: photos, size: [32, 32]}, scale: {shared: true}]"
    takes = ("text",)
    reads = "cells"  # As text, a name would lose its odd spaces and its Unicode form.

    root: Annotated[str, Meta(min_length=1)]
    size: tuple[AtLeastOne, AtLeastOne] = (32, 32)
    crop: Literal["center", "none"] = "center"
    gray: bool = False

    def __post_init__(self) -> None:
        message = f"`size` gives {self._values:,} columns, and the limit is {MAX_MATRIX_COLUMNS:,}"
        require(self._values <= MAX_MATRIX_COLUMNS, message)

    @property
    def traits(self) -> Traits:
        return Traits(
            paths=("root",),
            needs_columns=True,
            task_rows=min(_VALUES_PER_TASK // self._values, _MOST_TASK_ROWS),
        )

    def prepared(self, context: Context) -> Path:
        """The root, as a worker that runs in another folder can find it too."""
        return Path(self.root).absolute()

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "number", members=numbered_names(context.name, self._values))]

    def transform(self, params: None, batch: Batch) -> Results:
        with needs_extra("image", "image"):
            import PIL.Image  # noqa: F401
        if not (root := Path(os.path.realpath(batch.prepared))).is_dir():
            hint = "`root` is relative to the recipe, and in a state to the state's folder"
            raise UsageError(f"image: there is no folder {quoted(self.root)}", hint=hint)
        names, codes = ColumnData(as_text(batch.column)).codes()
        pixels, faults = np.full((len(names) + 1, self._values), np.nan), dict[str, list[int]]()
        for code, name in enumerate(names):
            try:
                if name.strip():
                    pixels[code] = self._pixels(_file_in(root, name))
            except _BadImageError as error:
                faults.setdefault(str(error), []).append(code)
        for reason, bad in sorted(faults.items()):
            batch.report_bad_values(np.isin(codes, bad), reason)
        return [DenseData(np.ascontiguousarray(pixels[codes].T))]

    @property
    def _values(self) -> int:
        return self.size[0] * self.size[1] * (1 if self.gray else 3)

    def _pixels(self, path: Path) -> NDArray[Any]:
        from PIL import Image as Pillow
        from PIL import ImageOps

        try:
            with _opened(path) as opened:
                if opened.width * opened.height > MAX_IMAGE_PIXELS:
                    raise _BadImageError(_TOO_LARGE)
                # A JPEG file decodes far faster at a fraction of its size.
                opened.draft(None, (4 * max(self.size),) * 2)
                ImageOps.exif_transpose(opened, in_place=True)
                picture = _opaque(opened).convert("L" if self.gray else "RGB")
        except (_BadImageError, MemoryError):
            raise
        except Pillow.DecompressionBombError:
            raise _BadImageError(_TOO_LARGE) from None
        except Exception:  # Pillow has no one class for a damaged file.
            raise _BadImageError("cannot be read as an image") from None
        resize = ImageOps.fit if self.crop == "center" else Pillow.Image.resize
        return np.asarray(resize(picture, (self.size[1], self.size[0]), Pillow.Resampling.BICUBIC)).ravel()


def _opened(path: Path) -> "Picture":
    """Only its header is read. Pillow's warnings, as of a large size, would name no file and no line."""
    from PIL import Image as Pillow

    with _FILTERS_LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        return Pillow.open(path, formats=_FORMATS)


def _file_in(root: Path, name: str) -> Path:
    """The regular file that a name leads to, through any links. `root` has none."""
    name = os.fsdecode(name.encode())  # UTF-8, whatever the locale.
    path = root if "\0" in name else Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise _BadImageError("is outside the folder `root`")
    if not os.path.isfile(path):  # noqa: PTH113  # Unlike `Path.is_file`, it takes a name of any length.
        raise _BadImageError("is not a file in the folder `root`")
    return path


def _opaque(picture: "Picture") -> "Picture":
    """With 8 bits a channel, and on white."""
    from PIL import Image as Pillow

    if picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PPM"):
        deep = np.asarray(picture)  # Pillow's own conversion would clip it at 255.
        levels = np.rint(np.arange(2**16) / 257).astype(np.uint8)
        if "transparency" in picture.info:
            levels[picture.info["transparency"]] = 255
        return Pillow.fromarray(levels[deep])
    if picture.mode in ("I", "F"):
        raise _BadImageError("is an image of signed or 32-bit values, whose range is unknown")
    if not picture.has_transparency_data:
        return picture
    white, clear = Pillow.new("RGB", picture.size, "white"), picture.convert("RGBA")
    white.paste(clear, mask=clear)
    return white
