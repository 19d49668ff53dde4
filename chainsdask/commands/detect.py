"""The detect command."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from chainsdask.commands.individuals import Individuals, links_by_default, names_of, parse_individuals
from chainsdask.commands.options import Computing, Form, Option, StrPath, StrPaths, command
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Scan
from chainsdask.features.hog import CELL
from chainsdask.io.arenas import Arena, arena_for, read_arenas
from chainsdask.io.frames import may_be_sequence
from chainsdask.io.inputs import Inputs, find_sources, parse_frames
from chainsdask.io.paths import as_paths, is_image, is_video
from chainsdask.pipeline.detection import ALL_STILLS, CheckedDetection, Detection
from chainsdask.pipeline.forecast import Forecast, forecast_detection
from chainsdask.pipeline.model import as_model, check_references
from chainsdask.pipeline.references import open_boxes
from chainsdask.pipeline.results import Run
from chainsdask.pipeline.running import RunRequest, carry_out
from chainsdask.pipeline.search import Crop, Search
from chainsdask.store.headers import LINKING, ModelHeader, RunHeader
from chainsdask.store.keys import key_of

_TEMPLATE_METHODS = ("hog", "dpm")


@dataclasses.dataclass(frozen=True)
class DetectOptions(Computing):
    model: Annotated[StrPath, Option(Form.PATH, "MODEL", positional=True)]
    inputs: Annotated[
        StrPaths,
        Option(
            Form.PATHS, "INPUT", "an image, video, folder, glob, text file of paths, or label file", positional=True
        ),
    ]
    out: Annotated[StrPath, Option(Form.PATH, "RUN")]
    _: dataclasses.KW_ONLY
    reference: Annotated[StrPath | None, Option(Form.PATH, "BOXES", "a label file or an object run")] = None
    frames: Annotated[
        str | slice | None,
        Option(Form.TEXT, "A:B:STEP", "only these frames of each video, and these of the still images"),
    ] = None
    crop: Annotated[
        Sequence[int] | str | None, Option(Form.NUMBERS, "X,Y,W,H", "search only this part of each frame")
    ] = None
    scale_step: Annotated[float | None, Option(Form.NUMBER, "RATIO", "objects: between the levels of the pyramid")] = (
        None
    )
    stride: Annotated[int | None, Option(Form.INTEGER, "PIXELS", "objects: between the places tried on a level")] = None
    sizes: Annotated[
        Sequence[float] | str | None,
        Option(Form.NUMBERS, "LEAST,MOST", "objects: the square root of a box's area, in pixels"),
    ] = None
    part_boxes: Annotated[bool, Option(Form.FLAG, help="dpm: add a row for each part of each object")] = False
    arena: Annotated[
        StrPath | None, Option(Form.PATH, "ARENA.toml", "search only inside the outline of each recording's arena")
    ] = None
    link: Annotated[
        bool | None,
        Option(
            Form.FLAG,
            help="follow videos over time: smooth paths, and lasting identities (default: for parts)",
            negatable=True,
        ),
    ] = None
    individuals: Annotated[
        int | str | Sequence[str] | None,
        Option(Form.COUNT_OR_NAMES, "N|NAME,NAME", "how many a video has, or their names (default: as many as seen)"),
    ] = None
    dry_run: Annotated[
        bool, Option(Form.FLAG, help="only print the frames, tasks, time, memory and disk to expect", in_job=False)
    ] = False


@command(DetectOptions)
def detect(options: DetectOptions) -> Run | Forecast:
    """Run a model over images and videos, and store the results in the folder `out`.

    An input is an image, a video, a folder, a glob, a text file of paths, or a label file, which stands for its images.
    `frames` picks from each video, and from the sorted still images. Calling again resumes, and takes in new inputs.
    `link` follows each video over time: parts take smooth paths, and instances keep their identities. It is the default
    for a model of parts, and a run that is resumed keeps its choice. `individuals` is their number, or their names.
    `arena` is an arena file, inside whose outlines the search stays.
    With `dry_run`, nothing is written, and the result is a forecast.
    """
    model = as_model(options.model)
    checked = check_detection(options, model.header, model.digest)
    if options.dry_run:
        return forecast_detection(checked.request, model, checked.search, checked.boxes, options.where)
    carry_out(checked.request, Detection(model, checked), options.where)
    return Run(options.out)


def check_detection(options: DetectOptions, model: ModelHeader, digest: str) -> CheckedDetection:
    model_path, folder = Path(options.model).absolute(), Path(options.out).absolute()
    individuals = _individuals(options, model)
    scan = dataclasses.replace(_scan(options, model), individuals=individuals.count if individuals else None)
    search = Search(scan, _crop(options.crop))
    frames = parse_frames(options.frames)
    check_references(model, model_path, options.reference is not None)
    paths = as_paths(options.inputs)
    inputs = find_sources(paths)
    if options.link and not any(map(may_be_sequence, inputs.sources)):
        raise UsageError(ALL_STILLS)
    link = links_by_default(model, individuals, inputs.sources, folder) if options.link is None else options.link
    if individuals and not link and model.finds == "objects":
        raise UsageError("--individuals follows objects through videos, and these inputs are all still images")
    boxes = None if options.reference is None else open_boxes(options.reference, list(inputs.sources))
    arenas = {} if options.arena is None else _arenas(Path(options.arena), inputs)
    header = RunHeader(
        identity={
            "model": digest,
            "choice of frames": [frames.start or 0, frames.stop, frames.step or 1],
            LINKING: link,
            "choice of individuals": individuals and (individuals.names or individuals.count),
            "crop": search.crop and list(search.crop),
            "scan": [scan.scale_step, scan.stride, scan.sizes and list(scan.sizes), scan.part_boxes],
        },
        finds=model.finds,
        names=[*model.names, *(f"{name} part" for name in model.names)] if scan.part_boxes else model.names,
        threshold=model.threshold,
        model=model,
        model_path=str(model_path),
        reference=None if options.reference is None else str(Path(options.reference).absolute()),
        inputs=[str(path.absolute()) for path in paths if path.is_file() and not (is_image(path) or is_video(path))],
        individuals=names_of(individuals, model) if link else [],
    )

    def given_for(path: str) -> str:
        key = boxes.key(path) if boxes else ""
        return key_of(key, repr(arenas[path].outline), arenas[path].pixel_aspect) if path in arenas else key

    request = RunRequest("detect", folder, header, inputs, frames, given_for if boxes or arenas else None)
    return CheckedDetection(request, search, boxes, arenas, needs_a_video=bool(options.link))


def _individuals(options: DetectOptions, model: ModelHeader) -> Individuals | None:
    individuals = parse_individuals(options.individuals)
    if individuals is None:
        return None
    if options.link is False or options.part_boxes:
        raise UsageError(f"give only one of --individuals and {'--part-boxes' if options.part_boxes else '--no-link'}")
    if individuals.count > 1 and model.finds == "parts" and not model.several and options.reference is None:
        raise UsageError(
            f"--individuals: {options.model} learned from frames of one individual, and so finds only one. "
            "Train on frames in which all of them are labelled"
        )
    return individuals


def _arenas(file: Path, inputs: Inputs) -> dict[str, Arena]:
    """Each source's arena, if it has an outline. The other sources are named in the inputs' notes."""
    every = read_arenas(file)
    arenas = {path: arena for path in inputs.sources if (arena := arena_for(every, path)) and arena.outline}
    others = [path for path in inputs.sources if path not in arenas]
    if others and not arenas:
        raise UsageError(f"{file}: no arena with an outline matches any of the inputs, such as {others[0]}")
    inputs.notes.extend(f"{path}: no arena with an outline matches it, so all of it is searched" for path in others)
    return arenas


def _scan(options: DetectOptions, model: ModelHeader) -> Scan:
    given = {"--scale-step": options.scale_step, "--stride": options.stride, "--sizes": options.sizes}
    for name, value in given.items():
        if value is not None and model.finds != "objects":
            raise UsageError(f"{name} is for models of whole objects, and this one finds parts")
    has_parts = model.method in _TEMPLATE_METHODS and float(model.settings.get("parts", model.method == "dpm")) > 0
    if options.part_boxes and not has_parts:
        raise UsageError(
            f"--part-boxes is for dpm models, whose objects have parts; this {model.method} model has none"
        )
    if options.part_boxes and options.link:
        raise UsageError("give only one of --link and --part-boxes")
    if options.scale_step is not None and not 1.02 <= options.scale_step <= 2:
        raise UsageError(f"--scale-step {options.scale_step}: give a ratio from 1.02 to 2")
    if (stride := options.stride) is not None:
        if not 1 <= stride <= 64:
            raise UsageError(f"--stride {stride}: give 1 to 64 pixels")
        if model.method in _TEMPLATE_METHODS and CELL % stride and stride % CELL:
            raise UsageError(
                f"--stride {stride}: HOG cells are {CELL} pixels, so give a divisor or a multiple of {CELL}"
            )
    return Scan(options.scale_step, options.stride, _sizes(options.sizes), options.part_boxes)


def _sizes(given: Sequence[float] | str | None) -> tuple[float, float] | None:
    if given is None:
        return None
    least, most = _numbers("--sizes", given, "LEAST,MOST")
    if not 4 <= least <= most:
        raise UsageError(f"--sizes {given}: expected the least and the most size in pixels, from 4")
    return least, most


def _crop(given: Sequence[int] | str | None) -> Crop | None:
    if given is None:
        return None
    left, top, width, height = values = _numbers("--crop", given, "X,Y,W,H")
    if min(width, height) < 1 or any(value % 1 for value in values):
        raise UsageError(f"--crop {given}: expected whole pixels, and a width and a height above 0")
    return int(left), int(top), int(width), int(height)


def _numbers(option: str, given: Sequence[float] | str, form: str) -> list[float]:
    try:
        values = [float(value) for value in (given.split(",") if isinstance(given, str) else given)]
    except ValueError:
        values = []
    if len(values) != len(form.split(",")) or not all(0 <= value < 1e9 for value in values):
        raise UsageError(f"{option} {given}: expected {form}, in pixels")
    return values
