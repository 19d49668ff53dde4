"""What `train` says of a model in the end, in a biologist's words."""

import textwrap

from chainsdask.chains.individuals.finder import UNITS_A_LENGTH
from chainsdask.core.catalogue import QUICK
from chainsdask.core.survey import Survey
from chainsdask.report.text import aligned, figure_rows, shown
from chainsdask.store.headers import ModelHeader

# A part is weak if it is right less often than this, or has fewer labels than this.
_RIGHT_ENOUGH, _ENOUGH_LABELS = 0.8, 10
# Up to about this many frames, more of any kind help.
_ENOUGH_FRAMES = 50
_LINE_WIDTH = 100
_SAID_IN_WORDS = ("individuals", "missed", "extra")


def verdict_text(header: ModelHeader, verbose: bool = False) -> str:
    lines = [f"A {header.method} model, trained on {len(header.trained_on)} frames."]
    if verbose:
        lines.append("Its settings, which --set NAME=VALUE overrides:")
        lines += [f"  {name:18}{shown(value)}" for name, value in header.chosen.items()]
    tabled = {key: value for key, value in header.validation.items() if key not in _SAID_IN_WORDS}
    lines += ["On frames that were kept aside:", aligned(figure_rows(tabled))]
    if header.finds == "objects":
        lines.append(f"Suggested threshold: {header.threshold:.3f}")
    for title, sentences in verdict(header).items():
        lines.append(textwrap.fill(f"{title + ':':12}{sentences}", _LINE_WIDTH, subsequent_indent=" " * 12))
    return "\n".join(lines)


def verdict(header: ModelHeader) -> dict[str, str]:
    """Sentences under their titles. There are none for a model whose poses were not surveyed."""
    survey = header.survey
    if survey is None or not header.validation.get("points"):
        return {}
    weak = _weak_parts(header, survey)
    return {
        "Accuracy": _accuracy(header, survey),
        **({"Animals": _individuals(header)} if _finds_individuals(header) else {}),
        "Weak parts": "; ".join(f"{part} ({reason})" for part, reason in weak.items()) or "None.",
        "Headings": _headings(header, survey),
        "Sizes": _sizes(header, survey),
        "Mirroring": _mirroring(header, survey),
        "Next": _advice(header, list(weak)),
    }


def _finds_individuals(header: ModelHeader) -> bool:
    return "individuals" in header.validation


def _individuals(header: ModelHeader) -> str:
    figures = header.validation
    labelled, extra = figures["individuals"], figures["extra"]
    return f"It found {labelled - figures['missed']} of the {labelled} in those frames, and {extra} that are not there."


def _accuracy(header: ModelHeader, survey: Survey) -> str:
    error = header.validation["median_px"]
    if error is None:
        return "No point was found in the frames that were kept aside."
    _, length, _ = survey.lengths
    share = f", which is {error / length:.1%} of the subject's length" if length else ""
    tolerance = header.chosen["tolerance"]
    reach = f"{tolerance:g} of the reference's width" if header.reference else f"{tolerance:g} px"
    if _finds_individuals(header):
        reach = f"{tolerance / UNITS_A_LENGTH:.0%} of that length"
    return (
        f"A typical point is {error:.1f} px off{share}. {header.validation['pck']:.0%} of points are right, meaning "
        f"within {reach}. Expect a little worse in new recordings."
    )


def _weak_parts(header: ModelHeader, survey: Survey) -> dict[str, str]:
    weak = {}
    for part, labels in zip(header.names, survey.placed):
        figures = header.validation["parts"][part]
        if labels < _ENOUGH_LABELS:
            weak[part] = f"labelled in only {labels} of {survey.poses} poses"
        elif not figures["points"]:
            weak[part] = "not checked, since no frame that was kept aside shows it"
        elif figures["pck"] < _RIGHT_ENOUGH:
            weak[part] = f"{figures['pck']:.0%} right"
    return weak


def _headings(header: ModelHeader, survey: Survey) -> str:
    rotation = header.chosen["rotation"]
    if rotation >= 180 or _finds_individuals(header):
        return "Any."
    if header.chosen.get("refine") and not header.reference:
        return (
            "Any, though the labels keep one way up, and other headings take several times as long to find. If the "
            "subject is filmed from above and often turns, train with --set rotation=180."
        )
    return (
        f"Only as in the labels, which face within {survey.widest_turn:.0f} degrees of one way, and {rotation:g} "
        "degrees more. If the subject is filmed from above and can turn, train with --set rotation=180."
    )


def _sizes(header: ModelHeader, survey: Survey) -> str:
    short, _, long = survey.lengths
    labelled = f"The labelled subjects are {short:.0f} to {long:.0f} px long. " if long else ""
    if header.reference:
        return f"{labelled}It takes each subject's size from its reference."
    if header.chosen.get("refine") or _finds_individuals(header):
        return f"{labelled}It looks for subjects of 0.4 to 2.5 times the labelled size."
    return f"{labelled}It finds only subjects of about the labelled size."


def _mirroring(header: ModelHeader, survey: Survey) -> str:
    if header.chosen["mirror"]:
        pairs = header.chosen["pairs"].replace(",", ", ").replace(":", " with ")
        return f"It also learned from mirrored frames, swapping {pairs or 'no parts'}."
    if "mirror" in header.settings:
        return "Off, as you asked."
    if survey.unpaired:
        return (
            f"Off, because the names do not show what lies opposite {', '.join(survey.unpaired)}. If both sides are "
            "labelled, name the pairs, as in --set pairs=ear1:ear2."
        )
    if not survey.looks_right_mirrored:
        return (
            "Off, because mirrored poses look unlike the labelled ones. That is right for a subject that always faces "
            "one way. If the names hide left and right, name the pairs, as in --set pairs=ear1:ear2."
        )
    if header.preset:
        return f"Off, because --preset {header.preset} does not mirror an upright subject."
    return "Off in the search for the subject, which did better without it on frames that were kept aside."


def _advice(header: ModelHeader, weak: list[str]) -> str:
    if len(header.trained_on) < _ENOUGH_FRAMES:
        advice = f"Label more frames, up to about {_ENOUGH_FRAMES}, from as many recordings as you can."
    else:
        advice = "Label a few frames of each rig, animal or lighting that the labels lack."
    if weak:
        advice += f" Choose frames that show {', '.join(weak)}, and check the labels that they have."
    if header.effort == QUICK:
        advice += " For the final model, leave out --effort quick."
    return advice
