"""A study's findings in words, for the terminal and the report alike."""

from __future__ import annotations

from rgbdet.evaluation.scores import METRIC_NAMES
from rgbdet.study.design import Published
from rgbdet.study.record import ArmResult, Study
from rgbdet.study.statistics import FEWEST_IMAGES

SYNTHETIC = (
    "This data is synthetic, and was rendered so that depth matters. It says nothing about yours."
)
OPENINGS = {
    "helps": "Depth helps",
    "hurts": "Depth hurts",
    "unclear": "It is unclear whether depth helps",
}


def interval(arm: ArmResult) -> str:
    return f"{arm.interval[0]:+.1f} to {arm.interval[1]:+.1f}"


def answer(study: Study) -> str:
    compared = study.compared
    if len(compared) == 1:
        (arm,) = compared
        assert arm.verdict is not None
        gain = f"{arm.gain:+.1f} {METRIC_NAMES[arm.metric]}"
        return f"{OPENINGS[arm.verdict]}: {gain} (95% interval {interval(arm)})."
    counts = {verdict: sum(arm.verdict == verdict for arm in compared) for verdict in OPENINGS}
    return (
        f"Of {len(compared)} arms with depth, it helps in {counts['helps']}, "
        f"hurts in {counts['hurts']} and is unclear in {counts['unclear']}."
    )


def caveats(study: Study) -> list[str]:
    """What a reader must know before trusting the answer."""
    lines = [SYNTHETIC] if study.data.synthetic else []
    if any(arm.seed_noise is None for arm in study.compared):
        lines.append(
            "One seed cannot tell a gain from the luck of training, so intervals cover the test "
            "images alone and no verdict is given. Use --seeds 3."
        )
    elif study.data.scored < FEWEST_IMAGES:
        lines.append(
            f"A verdict needs {FEWEST_IMAGES} test images, and there are {study.data.scored}."
        )
    elif len(study.compared) == 1 and (arm := study.compared[0]).verdict == "unclear":
        more = "seeds" if (arm.seed_noise or 0) > (arm.image_noise or 0) else "test images"
        lines.append(
            f"The true gain is unlikely to lie outside {interval(arm)}. "
            f"More {more} would narrow the interval most."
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


def best_run(study: Study) -> tuple[ArmResult, str]:
    """The arm to deploy, and its first seed: picking the luckiest seed would pick test noise.

    Depth must earn its place, so an arm that uses it needs the verdict `helps`.
    """
    arm = max(
        (a for a in study.arms if a.verdict in (None, "helps")),
        key=lambda a: a.scores["box"]["AP"] or 0,
    )
    return arm, arm.runs[0]
