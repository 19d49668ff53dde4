"""Sending a frame of a run to a project, with the labels that a person has mended."""

from collections.abc import Sequence

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.exports.poses import individual_names
from chainsdask.io.labelling.marks import Change, ConflictError, Mark
from chainsdask.io.labelling.project import Project
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.web.labelling.frames import add_frame
from chainsdask.web.labelling.proposals import Prediction, proposals_for
from chainsdask.web.reviewing.poses import Subject, subjects_at
from chainsdask.web.reviewing.recordings import Recording


class Fix(msgspec.Struct, frozen=True):
    """What a person starts from."""

    scheme: Scheme
    proposals: list[Mark]


def fix_for(project: Project, recording: Recording, position: int) -> Fix:
    subjects = subjects_at(recording, position)
    scheme = _scheme_for(project, recording, len(subjects))
    names = recording.run.header.individuals if recording.has_identities else []
    if scheme.individuals and names and set(names) <= set(scheme.individuals):
        named = [subject for subject in subjects if subject.instance < len(names)]
        marks = [mark for subject in named for mark in _owned_by(names[subject.instance], subject)]
        return Fix(scheme, [mark for mark in marks if scheme.allows(mark)])
    return Fix(scheme, proposals_for(Prediction([subject.marks for subject in subjects], 0), [], scheme))


def send_fix(
    project: Project, recording: Recording, position: int, image: np.ndarray, marks: Sequence[Mark], insist: bool
) -> str:
    """Returns the frame's name in the project. Labels that it has there are replaced only if it is to `insist`."""
    if project.contents().scheme.is_empty:
        project.set_scheme(fix_for(project, recording, position).scheme)
    source, number = recording.frame_at(position)
    frame = add_frame(project, Frame(source.path, number), image, source.still)
    old = project.contents().frames[frame]
    if not insist and not set(old) <= set(marks):
        raise ConflictError(f"{frame} has other labels in the project already")
    removals = [Change(mark, None) for mark in old if mark not in marks]
    project.edit(frame, [*removals, *(Change(None, mark) for mark in marks)])
    return frame


def _owned_by(individual: str, subject: Subject) -> list[Mark]:
    return [msgspec.structs.replace(mark, individual=individual) for mark in subject.marks]


def _scheme_for(project: Project, recording: Recording, subjects: int) -> Scheme:
    """The project's, or for a new project the run's."""
    header = recording.run.header
    scheme = project.contents().scheme
    if not scheme.is_empty:
        if not set(header.subject_names) & set(scheme.parts if header.finds == "parts" else scheme.classes):
            raise UsageError(
                f"{project.root}: it is a project of {', '.join(scheme.parts or scheme.classes)}, but the run found "
                f"{', '.join(header.subject_names)}; give review another --project"
            )
        return scheme
    if header.finds != "parts" or header.model is None:
        return Scheme(classes=header.subject_names)
    individuals = header.individuals or header.model.individuals
    if not individuals and (header.model.several or subjects > 1):
        individuals = individual_names(max(subjects, 2))
    return Scheme(header.names, individuals, skeleton=header.model.skeleton)
