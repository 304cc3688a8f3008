"""Find the fastest setting of some parameters that keeps error and bias within bounds.

Errors from different places roughly add up, so one measurement for each level predicts any setting's.
Speed does not: it jumps when work happens to pack better. So settings that are predicted to hold are
sampled for speed alone, which is cheap, and only one that would be the best so far is measured in full.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Setting = tuple[int, ...]
"""A level for each parameter. Level 0 is the most accurate."""

# A level adds many times the error of the one above it, so it is not measured where that cannot fit.
_NEXT_LEVEL_FACTOR = 4
_RESTART_SHARE = 0.3
_SLOWING_SHARE = 0.3
"""A step that loses speed alone may gain it among others, so it is still taken this often."""
_DRAWS_A_SAMPLE = 40
_POLISH_ATTEMPTS = 3


@dataclass(frozen=True)
class Parameter:
    levels: int
    start: int
    weight: float
    """The share of the work that it bears on."""
    is_free: bool = False
    """It bears on speed alone. So its levels are not measured, and none is better than another."""


@dataclass(frozen=True)
class Measurement:
    speed: float
    error: float
    bias: float


class Optimiser:
    """`measure` and `time` give None for a setting that does not work. The start must be within bounds."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        start: Measurement,
        *,
        max_error: float,
        max_bias: float,
        measure: Callable[[Setting], Measurement | None],
        time: Callable[[Setting], float | None],
        samples: int,
    ) -> None:
        self.best: Setting = tuple(parameter.start for parameter in parameters)
        """The fastest that was measured to hold."""
        self.stage = "measuring what each choice costs"
        self._parameters, self._origin, self._start = parameters, self.best, start
        self._max_error, self._max_bias = max_error, max_bias
        self._allowance = max_error
        self._measure, self._time = measure, time
        self._readings: dict[Setting, Measurement | None] = {self.best: start}
        self._speeds = {self.best: start.speed}
        self._effects = [{parameter.start: (0.0, 0.0)} for parameter in parameters]
        """By parameter and level: the error and the bias that it adds."""
        self._slowing: set[tuple[int, int]] = set()
        """The parameters and levels that lose speed when they are the only change."""
        self._chance = random.Random(0)
        self._unsurveyed, self._samples, self._unpolished = len(parameters), samples, len(parameters) // 2

    @property
    def steps_left(self) -> int:
        return 3 * self._unsurveyed // 2 + self._samples + self._unpolished

    def run(
        self,
        improve: Callable[[Setting], Measurement | None] = lambda best: None,
        rungs: Sequence[float] = (),
    ) -> Setting:
        """Search within each of the `rungs` of error in turn, and then within the bound itself.

        What a search finds depends on luck. This way a loose bound goes on from what a tight one gives.

        `improve` may speed the best setting up by other means, before any of its precision is given back.
        If it does, it returns the new measurement, and its change applies to all settings from then on.
        """
        bound, samples = self._max_error, self._samples
        for max_error in [*(rung for rung in sorted(rungs) if self._start.error < rung < bound), bound]:
            self._max_error = self._allowance = max_error
            self.stage = "measuring what each choice costs"
            for index in range(len(self._parameters)):
                self._survey(index)
                self._unsurveyed = max(self._unsurveyed - 1, 0)
            self.stage = "looking for speed"
            self._explore()
            if reading := improve(self.best):
                self._readings, self._speeds = {self.best: reading}, {self.best: reading.speed}
            self.stage = "giving back precision that buys nothing"
            self._polish()
            self._samples = samples // 2 if max_error < bound else 0
        return self.best

    def _survey(self, index: int) -> None:
        parameter, room = self._parameters[index], self._max_error - self._start.error
        effects = self._effects[index]
        if parameter.is_free:
            effects.update(dict.fromkeys(range(parameter.levels), (0.0, 0.0)))
            return
        for level in (*range(parameter.start), *range(parameter.start + 1, parameter.levels)):
            if level not in effects and (reading := self._read(_with_level(self._origin, index, level))):
                effects[level] = reading.error - self._start.error, reading.bias - self._start.bias
                if reading.speed < self._start.speed:
                    self._slowing.add((index, level))
            added = effects[level][0] if level in effects else math.inf
            if level > parameter.start and added * _NEXT_LEVEL_FACTOR > room:
                return

    def _explore(self) -> None:
        here, spread = self.best, 0.0
        while self._samples > 0:
            draws = (
                self._filled(spread)
                if not spread or self._chance.random() < _RESTART_SHARE
                else self._near(here)
                for _ in range(_DRAWS_A_SAMPLE)
            )
            setting = next((each for each in draws if each not in self._speeds and self._fits(each)), None)
            if setting is None and spread:
                break
            spread = 2.0
            if setting is None:
                continue
            self._samples -= 1
            speed = self._speed(setting)
            if speed > self._speeds[self.best]:
                self._confirm(setting)
            # Walking on along a plateau is how the next step up gets within reach.
            if speed >= self._speeds[here] and self._fits(setting):
                here = setting
            if self._speeds[self.best] > self._speeds[here] or not self._fits(here):
                here = self.best
        self._samples = 0

    def _filled(self, spread: float) -> Setting:
        """Lower whatever fits, starting with the most work for the least error, give or take `spread`."""
        setting, steps = list(self._origin), []
        least = max(self._max_error - self._start.error, 1e-12) / 1000
        for index, (parameter, effects) in enumerate(zip(self._parameters, self._effects, strict=True)):
            if parameter.is_free:
                setting[index] = self._chance.randrange(parameter.levels) if spread else parameter.levels // 2
                continue
            for level, (added, _) in effects.items():
                if level < parameter.start and added < 0 and spread and self._chance.random() < 0.5:
                    setting[index] = level
                elif level > parameter.start and (
                    (index, level) not in self._slowing or (spread and self._chance.random() < _SLOWING_SHARE)
                ):
                    worth = parameter.weight / max(added, least) * self._chance.lognormvariate(0, spread)
                    steps.append((worth, index, level))
        filled = tuple(setting)
        for _, index, level in sorted(steps, reverse=True):
            if level > filled[index] and self._fits(changed := _with_level(filled, index, level)):
                filled = changed
        return filled

    def _near(self, setting: Setting) -> Setting:
        weights = [math.sqrt(parameter.weight) + 1e-9 for parameter in self._parameters]
        for index in self._chance.choices(range(len(weights)), weights, k=self._chance.randint(1, 4)):
            others = [level for level in self._effects[index] if level != setting[index]]
            setting = _with_level(setting, index, self._chance.choice(others or [setting[index]]))
        return setting

    def _polish(self) -> None:
        """Put back each parameter that can go back at no loss of speed, the costliest first."""
        setting, speed = self.best, self._speeds[self.best]
        lowered = [index for index, start in enumerate(self._origin) if setting[index] > start]
        lowered.sort(key=lambda index: -self._effects[index][setting[index]][0])
        simpler = []
        for done, index in enumerate(lowered):
            self._unpolished = len(lowered) - done
            changed = _with_level(setting, index, self._origin[index])
            if self._speed(changed) >= speed:
                setting, speed = changed, self._speed(changed)
                simpler.append(setting)
        self._unpolished = 0
        for setting in simpler[::-1][:_POLISH_ATTEMPTS]:
            if self._holds(self._read(setting)):
                self.best = max(setting, self.best, key=self._speeds.__getitem__)
                return

    def _confirm(self, setting: Setting) -> None:
        reading = self._read(setting)
        predicted = self._predict(setting)[0]
        if reading and reading.error > self._max_error:
            # The sum was too hopeful here, so from now on it has to leave more room.
            shrunk = predicted * math.sqrt(self._max_error / reading.error)
            self._allowance = max(min(self._allowance, max(shrunk, 0.9 * self._allowance)), self._start.error)

    def _predict(self, setting: Setting) -> tuple[float, float]:
        effects = [known[level] for known, level in zip(self._effects, setting, strict=True)]
        error = self._start.error + sum(added for added, _ in effects)
        return error, self._start.bias + sum(moved for _, moved in effects)

    def _fits(self, setting: Setting) -> bool:
        if setting in self._readings:
            return self._holds(self._readings[setting])
        error, bias = self._predict(setting)
        return error <= self._allowance and abs(bias) <= self._max_bias

    def _holds(self, reading: Measurement | None) -> bool:
        return (
            reading is not None and reading.error <= self._max_error and abs(reading.bias) <= self._max_bias
        )

    def _speed(self, setting: Setting) -> float:
        if setting not in self._speeds:
            self._speeds[setting] = self._time(setting) or 0.0
        return self._speeds[setting]

    def _read(self, setting: Setting) -> Measurement | None:
        if setting not in self._readings:
            reading = self._readings[setting] = self._measure(setting)
            self._speeds[setting] = reading.speed if reading else 0.0
            best = self._readings[self.best] or self._start
            if reading and self._holds(reading) and reading.speed > best.speed:
                self.best = setting
        return self._readings[setting]


def _with_level(setting: Setting, index: int, level: int) -> Setting:
    return (*setting[:index], level, *setting[index + 1 :])
