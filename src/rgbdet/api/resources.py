"""The device and the estimator that a verb's keywords ask for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rgbdet.api.options import given_for
from rgbdet.config.options import EstimatorOptions, Logging, Runtime, build
from rgbdet.estimation.estimator import Estimator
from rgbdet.estimation.opening import open_estimator
from rgbdet.inference.loading import split_estimator
from rgbdet.models.devices import choose_device
from rgbdet.training.log import require_tensorboard
from rgbdet.training.loop import TrainContext


def train_context(options: Mapping[str, Any]) -> TrainContext:
    if tensorboard := build(Logging, options).tensorboard:
        require_tensorboard()
    return TrainContext(choose_device(build(Runtime, options).device), tensorboard)


def asks_for_estimates(options: Mapping[str, Any]) -> bool:
    return any(given_for(EstimatorOptions, options).values())


def estimator_for(options: Mapping[str, Any]) -> Estimator:
    settings, function = split_estimator(options)
    return open_estimator(settings, train_context(options).device, function)
