"""The task that measures one recording. It takes the whole of it, so how that was split does not matter."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.io.animal_sheets import folded
from chainsdask.io.tables import open_text
from chainsdask.measures.kinematics import SHORTEST_REST
from chainsdask.measures.smoothing import NOWHERE, smoothed
from chainsdask.measures.subjects import SECONDS_DECIMALS, Column, Individual, Pair
from chainsdask.measures.tallies import Tally
from chainsdask.pipeline.measuring.plan import FEW, WARNING, Plan, Recording, Table, frame_columns
from chainsdask.pipeline.measuring.scene import Scene, scene_of
from chainsdask.pipeline.measuring.sightings import Presence, Sightings
from chainsdask.pipeline.measuring.tables import FrameTable, figure_lines, piece_path
from chainsdask.pipeline.measuring.timeline import Stretch
from chainsdask.report.methods import Used
from chainsdask.store.batches import BatchReader
from chainsdask.store.encounters import read_encounters

# Below this share of the time, a row is warned of. Its distance is then too low by about as much as is missing.
_WELL_TRACKED = 0.8


class Destination(NamedTuple):
    scratch: Path
    position: int
    """Of the recording's pieces among those in `scratch`."""
    frames: Path | None
    pair_frames: Path | None


class Outcome(NamedTuple):
    used: Used | None
    """None if none of its frames could be measured."""
    warnings: list[str]
    pairs: int = 0
    has_pair_frames: bool = False


class _Places(NamedTuple):
    """An individual's places in some of a stretch's frames."""

    frames: range
    """Positions in the stretch."""
    points: np.ndarray

    def within(self, frames: range) -> np.ndarray:
        return self.points[frames.start - self.frames.start : frames.stop - self.frames.start]


def measure_recording(plan: Plan, recording: Recording, destination: Destination) -> Outcome:
    reader = BatchReader(plan.folder)
    scene = scene_of(plan, recording, reader)
    measurer = None
    if scene is not None:
        measurer = _Measurer(plan, recording, scene)
        measurer.work_through(reader, destination)
    for table, headings in plan.headings.items():
        with open_text(piece_path(destination.scratch, table, destination.position)) as file:
            if measurer:
                file.writelines(measurer.lines(table))
            elif table is Table.SUMMARY:
                file.writelines(_unmeasured_lines(plan, recording, headings))
    if scene is None or measurer is None:
        return Outcome(None, list(recording.warnings))
    ruler = scene.ruler
    corrections = len(reader.log.entries_of(recording.source))
    used = Used(ruler.unit, *scene.scale, ruler.min_move, ruler.still_speed, corrections)
    return Outcome(
        used, measurer.warnings(), len(measurer.pairs), measurer.has_pair_frames and bool(destination.frames)
    )


def _unmeasured_lines(plan: Plan, recording: Recording, headings: Sequence[str]) -> Iterator[str]:
    """A recording that failed keeps its rows, so that no animal goes missing from a study unnoticed."""
    for instance in range(len(plan.individuals) or 1):
        texts = _texts(plan, recording, [instance]) | {WARNING: "; ".join(recording.warnings)}
        yield from figure_lines(headings, texts, [Column("tracked_share", np.zeros(1))])


def _sheet_cells(plan: Plan, recording: Recording, instance: int) -> Sequence[str] | None:
    rows = {folded(row.individual): row.cells for row in recording.sheet_rows}
    keys = [folded(plan.name_of(instance))]
    if str(instance) not in plan.individuals:  # A number that is someone's name, such as an ear tag, counts as that.
        keys.append(str(instance))
    keys.append("")  # A row for all of them.
    return next((rows[key] for key in keys if key in rows), None)


def _texts(plan: Plan, recording: Recording, instances: Sequence[int]) -> dict[str, str]:
    """The cells that say whose row it is: an individual's, or a pair's."""
    texts = {"source": recording.source.path}
    if recording.arena:
        texts["arena"] = recording.arena.title
    for instance, heading, prefix in zip(instances, ("individual", "other"), ("", "other_")):
        texts[heading] = plan.name_of(instance)
        cells = _sheet_cells(plan, recording, instance) or ()
        texts |= {prefix + column: cell for column, cell in zip(plan.sheet_columns, cells)}
    return texts


class _Measurer:
    def __init__(self, plan: Plan, recording: Recording, scene: Scene) -> None:
        self._plan = plan
        self._recording = recording
        self._scene = scene
        timeline = scene.timeline
        seen = scene.overview.individuals
        throughout = Presence(timeline.frames[0], timeline.frames[-1], 0)
        instances = sorted({*seen, *range(len(plan.individuals))}) or [0]
        self._are_few = len(instances) <= FEW
        self._presences = {one: throughout if self._are_few else seen.get(one, throughout) for one in instances}
        self.individuals = {one: Individual(scene.ruler, self._bins(one)) for one in instances}
        self.pairs: dict[tuple[int, int], Pair] = {}
        self.has_pair_frames = self._are_few and len(instances) > 1
        self._elapsed = Tally(timeline.bins)
        if len(instances) == len(recording.sheet_rows) == 1 and not plan.individuals:
            # A lone animal has no name in the run, so the sheet may call it what the lab does.
            self._recording = recording._replace(sheet_rows=[recording.sheet_rows[0]._replace(individual="")])

    def _bins(self, *instances: int) -> range:
        """Those in which they are all present."""
        first = max(self._presences[one].first for one in instances)
        last = min(self._presences[one].last for one in instances)
        return range(self._scene.timeline.bin_of(first), self._scene.timeline.bin_of(last) + 1)

    def work_through(self, reader: BatchReader, destination: Destination) -> None:
        scene, source = self._scene, self._recording.source
        columns, pair_columns = frame_columns(scene.ruler, scene.sifter.parts)
        with contextlib.ExitStack() as files:
            table = pair_table = None
            if destination.frames:
                table = FrameTable(files.enter_context(open_text(destination.frames)), ["individual"], columns)
            if destination.pair_frames and self.has_pair_frames:
                file = files.enter_context(open_text(destination.pair_frames))
                pair_table = FrameTable(file, ["individual", "other"], pair_columns)
            for stretch in scene.timeline.stretches(self._plan.settings.smoothing.reach + 2 * SHORTEST_REST):
                first, last = stretch.numbers[0], stretch.numbers[-1]
                pieces = [scene.sifter.sightings(results, source) for results in reader.results(source, first, last)]
                found = Sightings.joined(pieces, scene.sifter.parts)
                found = found.take((found.numbers >= first) & (found.numbers <= last))
                clock = stretch.clock.cut(stretch.own)
                self._elapsed.add(clock, clock.durations)
                places = {
                    instance: self._follow(instance, frames, stretch, found, table)
                    for instance, frames in self._present_in(stretch)
                }
                self._compare(places, stretch, pair_table)
                for written in filter(None, (table, pair_table)):
                    written.flush()

    def _present_in(self, stretch: Stretch) -> Iterator[tuple[int, range]]:
        """Each individual that is present in the stretch's own frames, and its positions there with their margins."""
        numbers, own = stretch.numbers, stretch.numbers[stretch.own]
        for instance, presence in self._presences.items():
            if presence.first <= own[-1] and presence.last >= own[0]:
                start = numbers.index(max(presence.first, numbers[0]))
                yield instance, range(start, numbers.index(min(presence.last, numbers[-1])) + 1)

    def _follow(
        self, instance: int, frames: range, stretch: Stretch, found: Sightings, table: FrameTable | None
    ) -> _Places:
        scene = self._scene
        mine = found.instances == instance
        points = np.full((len(frames), scene.sifter.parts, 2), np.nan)
        positions = (found.numbers[mine] - stretch.numbers.start) // stretch.numbers.step
        points[positions - frames.start] = found.points[mine]
        clock = stretch.clock.cut(slice(frames.start, frames.stop))
        needed = sorted(
            {*scene.ruler.centre_parts}.union(*scene.ruler.distances.values(), *scene.ruler.angles.values())
        )
        clean = smoothed(
            clock.times, points[:, needed], np.ones((len(frames), len(needed))), self._plan.settings.smoothing
        )
        poses = np.full(points.shape[:2], NOWHERE)
        poses[:, needed] = scene.scale.converted(clean.points)
        is_bridged = np.zeros(poses.shape, bool)
        is_bridged[:, needed] = clean.is_bridged
        counted = range(max(frames.start, stretch.own.start), min(frames.stop, stretch.own.stop))
        own = slice(counted.start - frames.start, counted.stop - frames.start)
        places, columns = self.individuals[instance].advance(clock, poses, is_bridged, own)
        self._write(table, stretch, counted, [instance], columns)
        return _Places(counted, places)

    def _compare(self, places: dict[int, _Places], stretch: Stretch, table: FrameTable | None) -> None:
        for (one, these), (other, those) in itertools.combinations(places.items(), 2):
            shared = range(max(these.frames.start, those.frames.start), min(these.frames.stop, those.frames.stop))
            if not shared:
                continue
            if (one, other) not in self.pairs:
                self.pairs[one, other] = Pair(self._scene.ruler, self._bins(one, other))
            clock = stretch.clock.cut(slice(shared.start, shared.stop))
            columns = self.pairs[one, other].advance(clock, these.within(shared), those.within(shared))
            self._write(table, stretch, shared, [one, other], columns)

    def _write(
        self, table: FrameTable | None, stretch: Stretch, frames: range, who: Sequence[int], columns: Sequence[Column]
    ) -> None:
        if table:
            some = slice(frames.start, frames.stop)
            times = stretch.clock.times[some] + self._scene.timeline.start
            table.add(stretch.numbers[some], times, [self._plan.name_of(instance) for instance in who], columns)

    def lines(self, table: Table) -> Iterator[str]:
        plan = self._plan
        subjects: list[tuple[Sequence[int], Individual | Pair]] = []
        if table.is_of_pairs:
            subjects += [(instances, self.pairs[instances]) for instances in sorted(self.pairs)]
        else:
            subjects += [([instance], individual) for instance, individual in self.individuals.items()]
        warnings = self._warnings_of_recording() if table is Table.SUMMARY else []
        for instances, subject in subjects:
            texts = _texts(plan, self._recording, instances)
            if plan.finds == "objects" and (presence := self._scene.overview.individuals.get(instances[0])):
                texts["class"] = plan.names[presence.label]
            if table is Table.SUMMARY:
                texts[WARNING] = "; ".join(warnings + self._warnings_of(instances[0]))
            bins = np.array(subject.bins)
            seconds = self._elapsed.seconds[bins] if table.is_in_bins else self._elapsed.whole().seconds
            columns = [Column("seconds", seconds, SECONDS_DECIMALS), *subject.figures(seconds, table.is_in_bins)]
            if table.is_in_bins:
                columns.append(Column("start_s", bins * float(plan.settings.bin_seconds or 0), SECONDS_DECIMALS))
            yield from figure_lines(plan.headings[table], texts, columns)

    def warnings(self) -> list[str]:
        of_each = (
            f"individual {self._plan.name_of(instance)}: {warning}"
            for instance in self.individuals
            for warning in self._warnings_of(instance)
        )
        return [*self._warnings_of_recording(), *itertools.islice(of_each, FEW)]

    def _warnings_of_recording(self) -> list[str]:
        warnings = list(self._recording.warnings)
        if unreadable := self._scene.overview.unreadable:
            warnings.append(f"frames that could not be read: {unreadable:,}")
        if doubtful := sum(one.is_doubtful for one in read_encounters(self._plan.folder, self._recording.source)):
            warnings.append(f"moments at which the linking was unsure who is who: {doubtful:,}")
        known = {"", *map(str, self.individuals), *(folded(self._plan.name_of(one)) for one in self.individuals)}
        for row in self._recording.sheet_rows:
            if folded(row.individual) not in known:
                warnings.append(f"line {row.line} of the sheet is for {row.individual}, who is not in it")
        return warnings

    def _warnings_of(self, instance: int) -> list[str]:
        warnings = []
        share = self.individuals[instance].tracked_seconds / (self._elapsed.seconds.sum() or np.inf)
        if share < _WELL_TRACKED:
            warnings.append(f"tracked for only {share:.0%} of the time")
        if self._recording.sheet_rows and _sheet_cells(self._plan, self._recording, instance) is None:
            warnings.append("the sheet has no row for this individual")
        return warnings
