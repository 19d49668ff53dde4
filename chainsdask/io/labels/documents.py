"""Label files in JSON and XML, which several tools share."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from xml.etree import ElementTree

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.text import LARGEST_NUMBER, check_length, read_opening, read_text

Number = Annotated[float, msgspec.Meta(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
_Layout = TypeVar("_Layout")


def json_format(path: Path) -> Literal["COCO", "LabelMe", "Label Studio"] | None:
    """Whose JSON a file is, by the keys that it opens with. One that is nobody's is taken for faulty COCO."""
    if not path.is_file() or path.suffix.lower() != ".json":
        return None
    opening = read_opening(path).lstrip()
    keys = set(re.findall(r'"(images|image_id|data|shapes|imagePath|imageData)"\s*:', opening))
    if opening.startswith("["):
        return "COCO" if "image_id" in keys and "data" not in keys else "Label Studio"
    if keys & {"shapes", "imagePath", "imageData"} and not keys & {"images", "image_id"}:
        return "LabelMe"
    return "COCO"


def read_json(path: Path, format_name: str) -> Any:
    try:
        # Python's parser, since it takes the NaN that Python's writer leaves in so many files.
        return json.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path}: not {format_name} JSON: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: not {format_name} JSON: it is nested too deeply") from None


def converted(content: Any, layout: type[_Layout], path: Path, format_name: str) -> _Layout:
    """JSON values as typed records. A number may be written as text, and a whole one as a float."""
    try:
        return msgspec.convert(content, layout, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{path}: not {format_name} JSON: {error}") from None


def xml_files(path: Path) -> list[Path]:
    """The file itself, or those in a folder or in its folder of annotations."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".xml" else []
    for folder in (path, path / "Annotations", path / "annotations"):
        if files := sorted(folder.glob("[!.]*.[xX][mM][lL]")):
            return files
    return []


def read_xml(path: Path) -> ElementTree.Element:
    try:
        check_length(path)
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError, OSError) as error:
        raise UsageError(f"{path}: not readable as XML: {error}") from None


def xml_numbers(texts: list[str | None]) -> list[float] | None:
    """None unless every text is a number of a likely size."""
    try:
        numbers = [float(text or "") for text in texts]
    except ValueError:
        return None
    return numbers if all(abs(number) < LARGEST_NUMBER for number in numbers) else None
