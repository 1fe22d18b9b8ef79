"""A study's findings in words, for the terminal and the report alike."""

from __future__ import annotations

from rgbdet.evaluation.scores import METRIC_NAMES
from rgbdet.study.analysis.bootstrap import FEWEST_IMAGES, FEWEST_RECORDINGS
from rgbdet.study.analysis.statistics import LEARNED_AP
from rgbdet.study.record import NO_FAULT, WITHHELD, ArmResult, NearDuplicates, Published, Study

SYNTHETIC = (
    "This data is synthetic, and was rendered so that depth matters. It says nothing about yours."
)
TOO_FEW = (
    f"warning: a verdict needs {FEWEST_IMAGES} test images of {FEWEST_RECORDINGS} separate scenes, "
    "so this one will be `unclear`. It still measures the gain and recommends a model."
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


def _is_one_scene(study: Study) -> bool:
    """Whether there are test frames enough, but most are near duplicates of each other."""
    return study.data.too_few_recordings and study.data.scored >= FEWEST_IMAGES


def _masks(arm: ArmResult) -> str:
    if arm.mask_interval is None:
        return ""
    finding = "is unclear" if arm.mask_verdict == "unclear" else arm.mask_verdict
    return f" For masks it {finding}: {arm.mask_gain:+.1f} AP ({interval(arm.mask_interval)})."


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
        subject = "estimated depth" if arm.depth == "estimated" else "depth"
        if _is_one_scene(study):
            return (
                f"On these test frames {subject} changes {METRIC_NAMES[arm.metric]} by "
                f"{arm.gain:+.1f}; it is unclear whether it helps in other scenes."
            )
        finding = _finding(arm, subject).capitalize()
        return f"{finding}: {gains[0]} (95% interval {interval(arm.interval)}).{_masks(arm)}"
    if [arm.depth for arm in compared] == ["sensor", "estimated"]:
        first, second = (_finding(arm, f"{arm.depth} depth") for arm in compared)
        return f"{first.capitalize()} ({gains[0]}), and {second} ({gains[1]})."
    counts = {verdict: sum(arm.verdict == verdict for arm in compared) for verdict in OPENINGS}
    return (
        f"Of {len(compared)} arms with depth, it helps in {counts['helps']}, "
        f"hurts in {counts['hurts']} and is unclear in {counts['unclear']}."
    )


def advice(study: Study) -> str | None:
    """Which model to use. That goes by the measured AP, whether or not a gain is proven."""
    if learned_nothing(study) == study.compared:
        return None
    best = study.best
    others = [arm for arm in study.arms if arm is not best and not arm.is_control]
    rival = max(others, key=lambda arm: (arm.name == best.baseline, arm.row == best.row, arm.AP))
    text = (
        f"The model to use is {best.name}: {best.AP:.1f} {METRIC_NAMES[best.metric]}, "
        f"against {rival.AP:.1f} for {rival.name}."
    )
    if (best if best.baseline else rival).verdict == "unclear":
        text += " The difference is not proven, but it is the best estimate."
    return text + _without_depth(study, best)


def _without_depth(study: Study, arm: ArmResult) -> str:
    aps = arm.details.robustness
    if arm.depth != "sensor" or WITHHELD not in aps:
        return ""
    if (withheld := aps[WITHHELD]) is None:
        return " It cannot run if the depth sensor fails."
    change = withheld - (aps[NO_FAULT] or 0)
    text = f" If the depth sensor fails, its first seed's AP changes by {change:+z.1f}"
    plain = study.arm(arm.baseline).details.robustness.get(NO_FAULT) if arm.baseline else None
    against = "" if plain is None else f", to {withheld - plain:+z.1f} against {arm.baseline}"
    return f"{text}{against}."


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
        f"For {arm.name}, {seen}{share:.0%} of the variance comes from the {more}. "
        f"More {more} would settle it soonest."
    )


def _one_scene(study: Study) -> str:
    count = round(study.data.recordings or 1)
    scenes = "one recording" if count == 1 else f"about {count} recordings"
    text = (
        f"The {study.data.scored} test frames show much the same, and count as "
        f"{scenes}. The figures hold for what those show, and the intervals are too narrow for "
        "anything else."
    )
    if not study.compared:
        return text
    return (
        f"{text} For a verdict, capture at least {FEWEST_IMAGES} test scenes, with about as many "
        "frames of each. Rearrange the objects between them; the camera may stay where it is."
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
        cure = "Pass --seeds 2." if compared[0].recipe else "Give each arm the results of 3 seeds."
        lines.append(
            "One seed cannot tell a gain from training noise, so intervals cover the test "
            f"images alone and no verdict is given. {cure}"
        )
    elif compared and data.scored < FEWEST_IMAGES:
        lines.append(f"A verdict needs {FEWEST_IMAGES} test images, and there are {data.scored}.")
    elif _is_one_scene(study):
        lines.append(_one_scene(study))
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
