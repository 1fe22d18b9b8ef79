"""A study's findings in words, for the terminal and the report alike."""

from __future__ import annotations

from rgbdet.evaluation.scores import METRIC_NAMES
from rgbdet.study.analysis.statistics import FEWEST_IMAGES, FEWEST_RECORDINGS, LEARNED_AP
from rgbdet.study.record import ArmResult, NearDuplicates, Published, Study

SYNTHETIC = (
    "This data is synthetic, and was rendered so that depth matters. It says nothing about yours."
)
TOO_FEW = (
    f"warning: a verdict needs {FEWEST_IMAGES} test images of {FEWEST_RECORDINGS} separate scenes, "
    "so this one will be `unclear`. Label more frames, or train one model with `rgbdet train`."
)
OPENINGS = {"helps": "{} helps", "hurts": "{} hurts", "unclear": "it is unclear whether {} helps"}
FEW = 2


def interval(ends: tuple[float, float]) -> str:
    return "{:+.1f} to {:+.1f}".format(*ends)


def _finding(arm: ArmResult, subject: str) -> str:
    return OPENINGS[arm.verdict or "unclear"].format(subject)


def learned_nothing(study: Study) -> list[ArmResult]:
    """The compared arms that got no verdict because they and their baselines score next to zero."""
    unclear = (arm for arm in study.compared if arm.verdict == "unclear")
    return [arm for arm in unclear if max(arm.AP, study.arm(arm.baseline or "").AP) < LEARNED_AP]


def answer(study: Study) -> str:
    compared = study.compared
    if not compared:
        (arm,) = study.arms
        low, high = arm.details.slices[0].interval or (0, 0)
        return f"{arm.name} scores {arm.AP:.1f} box AP (95% interval {low:.1f} to {high:.1f})."
    if learned_nothing(study) == compared:
        return f"Nothing was learned: with and without depth, AP is under {LEARNED_AP:g}."
    gains = [f"{arm.gain:+.1f} {METRIC_NAMES[arm.metric]}" for arm in compared]
    if len(compared) == 1:
        (arm,) = compared
        finding = _finding(arm, "estimated depth" if arm.depth == "estimated" else "depth")
        return f"{finding.capitalize()}: {gains[0]} (95% interval {interval(arm.interval)})."
    if [arm.depth for arm in compared] == ["sensor", "estimated"]:
        first, second = (_finding(arm, f"{arm.depth} depth") for arm in compared)
        return f"{first.capitalize()} ({gains[0]}), and {second} ({gains[1]})."
    counts = {verdict: sum(arm.verdict == verdict for arm in compared) for verdict in OPENINGS}
    return (
        f"Of {len(compared)} arms with depth, it helps in {counts['helps']}, "
        f"hurts in {counts['hurts']} and is unclear in {counts['unclear']}."
    )


def price(study: Study) -> str | None:
    """What depth costs in time: for each arm, or among many for the best."""
    compared, parts = study.compared, []
    for arm in compared if len(compared) <= FEW else [max(compared, key=lambda arm: arm.AP)]:
        base = study.arm(arm.baseline or "")
        if arm.milliseconds and base.milliseconds:
            extra = arm.milliseconds / base.milliseconds - 1
            parts.append(
                f"{arm.name} takes {arm.milliseconds:.0f} ms a frame against "
                f"{base.milliseconds:.0f} ms for {base.name} ({extra:+.0%})."
            )
    return " ".join(parts) or None


def _why_unclear(arm: ArmResult) -> str:
    if arm.interval[0] > 0 and arm.gain_over_control is not None:
        return (
            f"{arm.name} beats its baseline, but not clearly the same network with other frames' "
            f"depth ({arm.gain_over_control:+.1f}), so the gain may not come from depth."
        )
    seeds, images = arm.seed_noise or 0, arm.image_noise or 0
    if not seeds + images:
        return f"{arm.name} and its baseline score the same on every seed and image."
    seen = ""
    if arm.detectable:
        seen = f"a true gain of {arm.detectable:.1f} would have been found four times in five, and "
    share = max(seeds, images) ** 2 / (seeds**2 + images**2)
    more = "seeds" if seeds > images else "test images"
    return (
        f"For {arm.name}, {seen}{share:.0%} of the uncertainty comes from the {more}. "
        f"More {more} would settle it soonest."
    )


def _near_duplicates(study: Study, duplicates: NearDuplicates) -> str:
    start = (
        f"{duplicates.images} of the {study.data.scored} scored frames have a near duplicate in "
        "training, which can inflate the scores."
    )
    if not duplicates.AP:
        return f"{start} No object is left to score without them."
    figures = [
        f"{name} scores {ap:.1f} AP"
        + (f" (gain {duplicates.gain[name]:+.1f})" if name in duplicates.gain else "")
        for name, ap in duplicates.AP.items()
    ]
    return f"{start} Without them, {'; '.join(figures)}."


def caveats(study: Study) -> list[str]:
    """What a reader must know before trusting the answer."""
    data, compared = study.data, study.compared
    lines = [SYNTHETIC] if data.synthetic else []
    if failed := learned_nothing(study):
        cure = "Train for longer" if failed[0].recipe else "Check the files' image and class ids"
        lines.append(
            f"{', '.join(arm.name for arm in failed)}: nothing was learned, nor by the baseline, "
            f"so there is no verdict. {cure}, and look at the labels with `rgbdet check`."
        )
    if study.near_duplicates:
        lines.append(_near_duplicates(study, study.near_duplicates))
    if any(arm.seed_noise is None for arm in compared):
        cure = "Use --seeds 3." if compared[0].recipe else "Give each arm the results of 3 seeds."
        lines.append(
            "One seed cannot tell a gain from training noise, so intervals cover the test "
            f"images alone and no verdict is given. {cure}"
        )
    elif compared and data.scored < FEWEST_IMAGES:
        lines.append(f"A verdict needs {FEWEST_IMAGES} test images, and there are {data.scored}.")
    elif (data.recordings or FEWEST_RECORDINGS) < FEWEST_RECORDINGS:
        lines.append(
            f"The test frames look like only about {data.recordings:.0f} separate scenes, so "
            f"intervals hold for those alone. A verdict needs {FEWEST_RECORDINGS}."
        )
    else:
        unclear = sorted((a for a in compared if a.verdict == "unclear"), key=lambda a: -a.gain)
        lines += [_why_unclear(arm) for arm in unclear if arm not in failed][:FEW]
    if any(arm.verdict == "helps" and not (arm.control or arm.recipe) for arm in compared):
        lines.append("No arm is called control, so a gain may come from other changes than depth.")
    if study.max_detections:
        lines.append(
            f"Frames are crowded, so {study.max_detections} detections count in each image and "
            "class. COCO's own figure, with a limit of 100, can be lower."
        )
    if study.changed:
        options = ", ".join(f"{name} {value}" for name, value in study.changed.items())
        lines.append(f"The study was run with these options changed: {options}.")
    return lines


def comparability(study: Study, published: Published) -> str:
    data = study.data
    own = data.format, (data.train, data.scored), len(data.objects)
    if own != (published.format, published.frames, published.classes):
        return (
            f"Not the same data: the paper used {published.data}, and this study used {data.name}. "
            "Compare the order of the columns at most, never the figures."
        )
    changed = (
        ", but options were changed, so the figures are not comparable" if study.changed else ""
    )
    return f"The same data, going by its layout and its counts of frames and classes{changed}."


def best_arm(study: Study) -> ArmResult:
    """The arm to deploy. Its first seed is used, since the best seed would be chosen by test noise.

    Depth has a cost, so an arm that uses it needs the verdict `helps`.
    """
    eligible = (a for a in study.arms if a.verdict in (None, "helps") and not a.is_control)
    return max(eligible, key=lambda arm: arm.scores["box"]["AP"] or 0)
