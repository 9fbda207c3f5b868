"""Images in users' tables. They are known by their contents, and read again only when a call is sent."""

import base64
import hashlib
import io
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jurybox.errors import InputError
from jurybox.tables import Table

if TYPE_CHECKING:
    import PIL.Image

MOST_BYTES = 20_000_000
_FORMATS = ["PNG", "JPEG", "GIF", "WEBP"]


class Image(NamedTuple):
    path: Path
    digest: str
    media_type: str

    def as_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self._contents()).decode()}"

    def as_picture(self, longest_side: int) -> "PIL.Image.Image":
        """Upright, in RGB on white, and no larger than asked."""
        from PIL import Image, ImageOps

        try:
            picture = ImageOps.exif_transpose(Image.open(io.BytesIO(self._contents()))).convert("RGBA")
        except OSError as error:
            raise InputError(f"Cannot use the image {self.path}: {error}") from error
        picture.thumbnail((longest_side, longest_side))
        return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")

    def _contents(self) -> bytes:
        contents = self.path.read_bytes()
        if hashlib.sha256(contents).hexdigest() != self.digest:
            raise OSError(f"{self.path} changed while the job ran")
        return contents


def read_texts_and_images(
    table: Table, folder: Path, *, optional: bool = False
) -> tuple[list[str], list[Image | None]]:
    """The columns `text` and `image`. Unless `optional`, each row needs one of the two."""
    if "image" not in table:
        table.require(["text"])
    codes, names = table.codes("image", optional=True)
    distinct = []
    for code, name in enumerate(names):
        try:
            distinct.append(_open(folder / name) if name else None)
        except (OSError, ValueError, SyntaxError) as error:
            table.fail(int((codes == code).argmax()), "image", f"cannot use {name[:200]!r}: {error}")
    texts, images = table.texts("text", optional=True), [distinct[code] for code in codes.tolist()]
    for row, (text, image) in enumerate(zip(texts, images, strict=True)):
        if not (text or image or optional):
            table.fail(row, "text", "the cell is empty.")
    return texts, images


def _open(path: Path) -> Image:
    import PIL.Image

    if not path.is_file():
        raise ValueError(
            "there is no such file. Paths are relative to the table, and addresses are not fetched."
        )
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is over {MOST_BYTES // 10**6} MB.")
    contents = path.read_bytes()
    try:
        with PIL.Image.open(io.BytesIO(contents), formats=_FORMATS) as image:
            image.verify()
    except PIL.UnidentifiedImageError:
        raise ValueError("it is not a PNG, JPEG, GIF or WebP image.") from None
    except PIL.Image.DecompressionBombError:
        raise ValueError("it has too many pixels.") from None
    kind = "jpeg" if image.format == "MPO" else str(image.format).lower()  # Phones' JPEGs read as MPO.
    return Image(path, hashlib.sha256(contents).hexdigest(), f"image/{kind}")
