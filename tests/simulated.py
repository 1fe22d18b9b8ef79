"""Simulated detectors and studies, for the error rates of the verdict. Nothing is trained."""

import numpy as np

from rgbdet.evaluation.matches import COCO_RECALLS, ClassMatches, Matches, mean_over_classes
from rgbdet.study.analysis.bootstrap import Bootstrap
from rgbdet.study.analysis.statistics import FEWEST_SEEDS, ArmAP, GainTest, next_step

IMAGES, OBJECTS, CLASSES, RESAMPLES = 313, 1382, 17, 100
LEVELS = np.array([[-0.3], [0.3], [0.9]])
AP_A_UNIT = 30.5  # Of `skill`; the test of power checks that the gain comes out as asked.


class World:
    """A test set. Objects differ in how hard they are, and each run errs on them in its own way.

    homes: each object's image. field: draws a value of unit variance for each object.
    """

    def __init__(self, random, labels, homes, bootstrap, field=None, seed_noise=0.002):
        self.random, self.labels, self.homes, self.bootstrap = random, labels, homes, bootstrap
        self.field = field or (lambda: random.normal(size=len(labels)))
        self.ease, self.seed_noise = self.field(), seed_noise
        self.weights = np.vstack(list(bootstrap.weights(RESAMPLES)))

    @classmethod
    def like_nyu17(cls, random, images=IMAGES, copies=1):
        shares, count = 1 / np.arange(2, CLASSES + 2), OBJECTS * images // IMAGES
        labels = random.choice(CLASSES, count, p=shares / shares.sum()).repeat(copies)
        homes = (random.integers(images, size=(count, 1)) * copies + np.arange(copies)).ravel()
        bootstrap = Bootstrap(np.arange(images).repeat(copies))
        return cls(
            random, labels, homes, bootstrap, lambda: random.normal(size=count).repeat(copies)
        )

    def arm(self, gain=0.0, own_way=0.0):
        """A function that trains one more seed. own_way: how far it errs on other objects."""
        skill = (self.ease + gain / AP_A_UNIT + own_way * self.field()) / np.hypot(1, own_way)
        return lambda: self.ap(self.matches(skill))

    def matches(self, skill, folds=None):
        """folds: each image's. Every fold is another run."""
        shifts = self.random.normal(0, self.seed_noise, 1 if folds is None else folds.max() + 1)
        fit = skill + shifts[0 if folds is None else folds[self.homes]] + 0.25 * self.field()
        scores, classes = fit + 0.2 * (self.ease + self.field()), []
        for label in np.unique(self.labels):
            own = np.flatnonzero(self.labels == label)
            own = own[np.argsort(-scores[own], kind="stable")]
            homes, hit, rows = self.homes[own], fit[own] > LEVELS, np.arange(len(own))
            classes.append(ClassMatches(homes, hit, hit & False, homes, rows, hit * rows, rows))
        return Matches(classes, COCO_RECALLS)

    def ap(self, matches, only=True):
        return mean_over_classes(matches.class_ap(self.weights * only))

    def cross_validated(self, folds, gain=0.0, own_way=0.0):
        skill = (self.ease + gain / AP_A_UNIT + own_way * self.field()) / np.hypot(1, own_way)
        matches = self.matches(skill, folds)
        parts = [self.ap(matches, folds == fold) for fold in np.unique(folds)]
        return ArmAP(self.ap(matches)[None], np.stack(parts))


def seeds_of(arm, count=3):
    return ArmAP(np.stack([arm() for _ in range(count)]))


def gaussian_arms(random, arms, images, interaction, seeds, shared=0.0):
    """Arms of equal true AP, whose noise has these standard deviations.

    images: of an arm on the test set. interaction: of one run on it. seeds: of a run on any test
    set, one for each arm. shared: of a seed, in all arms alike.
    """
    moves = random.normal(0, shared, 10)

    def on_images(spread):
        values = random.normal(0, spread, 1 + RESAMPLES)
        return np.r_[values[0], values[0] + values[1:]]

    def arm(spread):
        own, later = 30 + on_images(images), iter(moves)
        return lambda: own + on_images(interaction) + random.normal(0, spread) + next(later)

    return [arm(spread) for spread in np.broadcast_to(seeds, arms)]


def sequential_study(bootstrap, baseline, arm, control=None):
    """What the default `compare` does. Gives the comparison, and the number of runs."""
    test, seeds = GainTest(bootstrap, sequential=True), FEWEST_SEEDS
    runs = {baseline: [], arm: []}
    while True:
        for train, own in runs.items():
            own.extend(train() for _ in range(seeds - len(own)))
        comparison = test.compare(*(ArmAP(np.stack(own)) for own in runs.values()))
        step = next_step(comparison, [], bool(control) and control not in runs, True)
        if step is None:
            return comparison, seeds * len(runs)
        seeds += step == "seed"
        runs |= {control: []} if step == "control" else {}
