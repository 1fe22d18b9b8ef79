"""The verdict, by seeded simulation.

`pytest tests/test_verdict.py -m slow -s` prints the error rates over many more studies.
"""

import json

import numpy as np
import pytest
from scipy.stats import binom
from simulated import World, gaussian_arms, seeds_of, sequential_study

from rgbdet.data.checks.inspection import QUICK_ALIGNMENT, inspect
from rgbdet.data.dataset import open_dataset
from rgbdet.data.splitting.folds import assign_folds
from rgbdet.study.analysis.bootstrap import Bootstrap
from rgbdet.study.analysis.eval_set import EvalSet
from rgbdet.study.analysis.statistics import ArmAP, GainTest

OWN_WAY = 0.33
"""With it, arms on `World.like_nyu17` differ as much as RGB and RGB-D do on the real frames."""


@pytest.fixture(params=[1, pytest.param(5, marks=pytest.mark.slow)])
def scale(request):
    return request.param


def assert_rare(name, comparisons):
    """False verdicts are no more than a rate of 5% gives, 19 times in 20."""
    false, count = sum(own.verdict != "unclear" for own in comparisons), len(comparisons)
    print(f"\n{name}: {false} false verdicts in {count} ({false / count:.1%})")
    assert false <= binom.ppf(0.95, count, 0.05)


def test_a_gain_of_one_and_a_half_is_found_at_the_noise_of_nyu17(scale):
    random, studies, noises = np.random.default_rng(0), [], []
    for _ in range(30 * scale):
        world = World.like_nyu17(random)
        arms = world.arm(), world.arm(1.5, OWN_WAY), world.arm()
        studies.append(sequential_study(world.bootstrap, *arms))
        noises.append(
            np.hypot(studies[-1][0].baseline.image_noise, studies[-1][0].baseline.seed_noise)
        )
    comparisons, runs = zip(*studies, strict=True)
    found = np.mean([own.verdict == "helps" for own in comparisons])
    beaten = np.mean([own.baseline.verdict == "helps" for own in comparisons])
    gain = np.mean([own.baseline.gain for own in comparisons])
    print(f"\ngain {gain:.2f}, noise {np.mean(noises):.2f}, {np.mean(runs):.1f} runs")
    print(f"beats the baseline in {beaten:.1%}, and the control too in {found:.1%}")
    assert gain == pytest.approx(1.5, abs=0.2)
    assert found >= 0.5


@pytest.mark.parametrize(
    ("name", "noise"),
    [
        ("like nyu17", (0.29, 0.35, 0.2)),
        ("images alone", (0.5, 0.1, 0)),
        ("seeds as much as images", (0.29, 0.35, 0.55)),
        ("seeds alone", (0.05, 0.05, 1)),
        ("one arm scatters twice as much", (0.29, 0.35, [0.5, 1])),
        ("seeds move both arms", (0.29, 0.35, 0.2, 1)),
    ],
)
def test_the_sequential_rule_keeps_its_error_rate(scale, name, noise):
    random, bootstrap = np.random.default_rng(1), Bootstrap(np.arange(100))
    arms = (gaussian_arms(random, 2, *noise) for _ in range(200 * scale))
    assert_rare(name, [sequential_study(bootstrap, *pair)[0] for pair in arms])


def test_a_gain_that_the_control_shares_is_rarely_credited_to_depth(scale):
    random, bootstrap, comparisons = np.random.default_rng(2), Bootstrap(np.arange(100)), []
    for _ in range(200 * scale):
        plain, arm, control = gaussian_arms(random, 3, 0.29, 0.35, 0.2)
        comparisons.append(sequential_study(bootstrap, lambda p=plain: p() - 3, arm, control)[0])
    assert_rare("the control gains as much", comparisons)


@pytest.fixture(scope="module")
def real(shared):
    """Gives a real dataset's frames by split, and their statistics."""
    sets = {}
    for name in ("osd", "washington-table"):
        dataset = open_dataset(shared / name, labels_only=True)
        sets[name] = dataset.splits, inspect(dataset.splits, dataset.problems, [], QUICK_ALIGNMENT)
    return sets


def worlds_of(eval_set, field, trials, seed=3):
    random = np.random.default_rng(seed)
    homes = np.arange(len(eval_set.frames)).repeat(list(map(len, eval_set.truth)))
    for _ in range(trials):
        draw = lambda: field(random, homes)  # noqa: E731
        yield World(random, eval_set.labels, homes, eval_set.bootstrap, draw, seed_noise=0.03)


def by_arrangement(random, homes):
    """Half of the variance is shared by the objects of a frame."""
    return (random.normal(size=homes.max() + 1)[homes] + random.normal(size=len(homes))) / 2**0.5


def test_new_arrangements_under_one_camera_count_as_independent(real, scale):
    splits, stats = real["osd"]
    eval_set = EvalSet(splits["val"], stats, {}, {})
    assert eval_set.bootstrap.recordings == len(splits["val"]) == 31
    equal, better = [], []
    for world in worlds_of(eval_set, by_arrangement, 60 * scale):
        baseline, twin, arm = (world.arm(gain, OWN_WAY) for gain in (0, 0, 15))
        equal.append(sequential_study(world.bootstrap, baseline, twin)[0])
        better.append(sequential_study(world.bootstrap, baseline, arm)[0].verdict == "helps")
    assert_rare("osd", equal)
    assert np.mean(better) > 0.9


def test_cross_validation_keeps_its_error_rate(real, scale):
    splits, stats = real["osd"]
    eval_set = EvalSet(splits["train"] + splits["val"], stats, {}, {})
    folds, _ = assign_folds(eval_set.frames, stats, 4)
    comparisons = [
        GainTest(world.bootstrap).compare(*(world.cross_validated(folds, 0, OWN_WAY) for _ in "ab"))
        for world in worlds_of(eval_set, by_arrangement, 60 * scale)
    ]
    assert_rare("osd in four folds", comparisons)


@pytest.mark.parametrize("stride", [1, 8, 10, 12])
def test_slow_video_gives_few_false_verdicts(real, shared, scale, stride):
    """An arm's errors on an object change slowly: their correlation halves in 10 frames."""
    splits, stats = real["washington-table"]
    labels = json.loads((shared / "washington-table/labels.json").read_text())["annotations"]
    comparisons = []
    for first in range(stride):
        eval_set = EvalSet(splits["all"][first::stride], stats, {}, {})
        tracks = [a["track_id"] for f in eval_set.frames for a in labels if a["image_id"] == f.id]
        times = np.array([frame.id for frame in eval_set.frames])
        smoothing = np.linalg.cholesky(0.5 ** (np.abs(times[:, None] - times) / 10))

        def by_time(random, homes, smoothing=smoothing, tracks=tracks):
            return (smoothing @ random.normal(size=(len(smoothing), max(tracks) + 1)))[
                homes, tracks
            ]

        for world in worlds_of(eval_set, by_time, 2 * scale, first):
            arms = world.arm(0, OWN_WAY), world.arm(0, OWN_WAY)
            comparisons.append(sequential_study(world.bootstrap, *arms)[0])
    assert_rare(f"washington-table, one frame in {stride}", comparisons)


def test_repeated_frames_add_no_certainty():
    once, tenfold = (World.like_nyu17(np.random.default_rng(1), 40, copies) for copies in (1, 10))
    first, second = (
        GainTest(w.bootstrap).gain(seeds_of(w.arm()), seeds_of(w.arm(own_way=0.3)))
        for w in (once, tenfold)
    )
    assert second.interval == pytest.approx(first.interval, abs=0.3)


def test_more_arms_widen_the_interval():
    world = World.like_nyu17(np.random.default_rng(2))
    arms = seeds_of(world.arm()), seeds_of(world.arm(1))
    few, many = (np.ptp(GainTest(world.bootstrap, n).gain(*arms).interval) for n in (1, 10))
    assert many > 1.3 * few


def test_what_a_seed_does_to_both_arms_cancels():
    arms = gaussian_arms(np.random.default_rng(4), 2, 0.1, 0.1, 0.1, shared=5)
    baseline, arm = (seeds_of(own, 5).seeds for own in arms)
    test = GainTest(Bootstrap(np.arange(100)))
    assert test.gain(ArmAP(baseline), ArmAP(arm + 2)).verdict == "helps"
    assert test.gain(ArmAP(baseline), ArmAP(arm[::-1] + 2)).verdict == "unclear"


@pytest.mark.parametrize(("gain", "runs"), [(30, 6), (-30, 4)])
def test_a_clear_answer_takes_two_seeds_and_only_a_gain_takes_a_control(gain, runs):
    world = World.like_nyu17(np.random.default_rng(5))
    assert sequential_study(world.bootstrap, world.arm(), world.arm(gain), world.arm())[1] == runs


@pytest.mark.parametrize(
    ("gain", "control", "seeds", "images", "copies", "verdict"),
    [
        (30, 0, 3, 313, 1, "helps"),
        (-30, 0, 3, 313, 1, "hurts"),
        (30, 30, 3, 313, 1, "unclear"),
        (30, 0, 1, 313, 1, "unclear"),
        (30, 0, 3, 8, 1, "unclear"),
        (30, 0, 3, 3, 50, "unclear"),
    ],
)
def test_a_large_gain_is_claimed_where_the_evidence_allows(
    gain, control, seeds, images, copies, verdict
):
    world = World.like_nyu17(np.random.default_rng(3), images, copies)
    arms = (seeds_of(world.arm(own), seeds) for own in (0, gain, control))
    assert GainTest(world.bootstrap).compare(*arms).verdict == verdict


@pytest.mark.parametrize(("best", "verdict"), [(0.9, "unclear"), (1.1, "helps")])
def test_no_verdict_between_arms_that_learned_nothing(best, verdict):
    baseline, arm = ArmAP(np.full((3, 101), 0.1)), ArmAP(np.full((3, 101), best))
    assert GainTest(Bootstrap(np.arange(20))).gain(baseline, arm).verdict == verdict
