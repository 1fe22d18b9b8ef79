"""The verdict, by seeded simulation of detectors on test sets like nyu17's."""

import numpy as np
import pytest

from rgbdet.evaluation.matches import COCO_RECALLS, ClassMatches, Matches, mean_over_classes
from rgbdet.study.analysis.statistics import Bootstrap

IMAGES, OBJECTS, CLASSES, TRIALS = 313, 1382, 17, 200
LEVELS = np.array([[-0.3], [0.3], [0.9]])
AP_A_UNIT = 30.5  # Of `skill`; the test of power checks that the gain comes out at 2.


class World:
    """A test set. Objects differ in how hard they are, and each run errs on them in its own way."""

    def __init__(self, random, images=IMAGES, copies=1):
        shares = 1 / np.arange(2, CLASSES + 2)
        self.random, self.copies, count = random, copies, OBJECTS * images // IMAGES
        self.labels = random.choice(CLASSES, count, p=shares / shares.sum())
        self.homes, self.ease = random.integers(images, size=count), random.normal(size=count)
        self.bootstrap = Bootstrap(np.arange(images).repeat(copies))

    def arm(self, gain=0.0, seeds=3, own_way=0.0):
        skill = self.ease + gain / AP_A_UNIT + own_way * self.random.normal(size=len(self.ease))
        return np.stack([self.run(skill / np.hypot(1, own_way)) for _ in range(seeds)])

    def run(self, skill):
        random, classes = self.random, []
        fit = skill + random.normal(0, 0.002) + random.normal(0, 0.25, len(skill))
        scores = fit + self.ease * 0.2 + random.normal(0, 0.2, len(fit))
        for label in range(CLASSES):
            own = np.flatnonzero(self.labels == label)
            own = own[np.argsort(-scores[own])]
            homes = (self.homes[own, None] * self.copies + np.arange(self.copies)).ravel()
            hit, rows = fit[own].repeat(self.copies) > LEVELS, np.arange(len(homes))
            classes.append(ClassMatches(homes, hit, hit & False, homes, rows, hit * rows, rows))
        return mean_over_classes(self.bootstrap.class_ap(Matches(classes, COCO_RECALLS), 100))


def test_equal_arms_differ_rarely_and_a_gain_of_two_is_found():
    random, equal, better = np.random.default_rng(0), [], []
    for _ in range(TRIALS):
        world = World(random)
        baseline, twin, arm = world.arm(), world.arm(), world.arm(2.0, own_way=0.33)
        equal.append(world.bootstrap.verdict(baseline, twin, None, 1)[0])
        better.append(world.bootstrap.verdict(baseline, arm, twin, 1)[0])
    gains, noise = np.transpose([(g.gain, np.hypot(g.image_noise, g.seed_noise)) for g in better])
    false = sum(g.verdict != "unclear" for g in equal)
    found = sum(g.verdict == "helps" for g in better)
    print(f"false {false}, found {found}, gain {gains.mean():.2f}, noise {noise.mean():.2f}")
    assert gains.mean() == pytest.approx(2, abs=0.1)
    assert noise.mean() > 0.6  # As between RGB and RGB-D on the real frames.
    assert false <= 0.05 * TRIALS
    assert found >= 0.8 * TRIALS


def test_repeated_frames_add_no_certainty():
    once, tenfold = (World(np.random.default_rng(1), 40, copies) for copies in (1, 10))
    first, second = (w.bootstrap.judge(w.arm(), w.arm(own_way=0.3)) for w in (once, tenfold))
    assert second.interval == pytest.approx(first.interval, abs=0.3)


def test_more_arms_widen_the_interval():
    world = World(np.random.default_rng(2))
    arms = world.arm(), world.arm(1)
    few, many = (np.ptp(world.bootstrap.verdict(*arms, None, n)[0].interval) for n in (1, 10))
    assert many > 1.3 * few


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
    world = World(np.random.default_rng(3), images, copies)
    arms = (world.arm(own, seeds) for own in (0, gain, control))
    assert world.bootstrap.verdict(*arms, 1)[0].verdict == verdict


@pytest.mark.parametrize(("best", "verdict"), [(0.9, "unclear"), (1.1, "helps")])
def test_no_verdict_between_arms_that_learned_nothing(best, verdict):
    baseline, arm = np.full((3, 101), 0.1), np.full((3, 101), best)
    assert Bootstrap(np.arange(20)).judge(baseline, arm).verdict == verdict
