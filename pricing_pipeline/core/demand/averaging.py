"""Average over which terms a shop has, instead of keeping or dropping each by a test.

A term that is dropped as insignificant can still reverse a plan, and keeping every term costs precision. So an
optional term is absent, small or large, and the slopes are averaged over those models by their probability. With a
log-likelihood g'b - b'Hb / 2, and S the model's prior standard deviations, its evidence is

    (g'S (I + SHS)^-1 Sg - log det(I + SHS)) / 2

The search starts from the model with none, and tries every single change to the likeliest models found so far.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from pricing_pipeline.core.arrays import Bools, Floats, Ints, ratio
from pricing_pipeline.core.demand.covariance import with_ridge

_SIZES = np.array([0.0, 0.15, 1.0])  # absent, small and large, as shares of a term's scale
_WINDOW = 6.0  # of log probability below the best model's, beyond which a model is not worth trying
_EXPANDED_AT_ONCE, _MOST_ROUNDS = 24, 14
_LEAST_CHANCE = 0.04  # a term that is less likely than this is left out
_CHANCE_OF_THE_OTHER_SIGN = 0.05


@dataclass(frozen=True)
class Prior:
    scale: float = np.inf
    chance: float = 1.0
    mean: float = 0.0  # only for a term that is certain
    is_negative: bool = False  # nearly always; only for one that is not


@dataclass(frozen=True)
class Centre:
    """The posterior of the whole shop's slopes."""

    mean: Floats
    covariance: Floats
    chance: Floats
    evidence: float  # with the certain terms at their best


def with_every_term(gradient: Floats, hessian: Floats, priors: Sequence[Prior]) -> Centre:
    precision = np.array([each.scale**-2.0 for each in priors])
    gradient = gradient + precision * [each.mean for each in priors]
    covariance = np.linalg.inv(with_ridge(hessian + np.diag(precision)))
    mean = covariance @ gradient
    return Centre(mean, covariance, np.ones(len(mean)), float(gradient @ mean) / 2)


def averaged(gradient: Floats, hessian: Floats, priors: Sequence[Prior]) -> Centre:
    chance = np.array([each.chance for each in priors])
    sure, unsure = np.flatnonzero(chance >= 1), np.flatnonzero(chance < 1)
    given = with_every_term(gradient[sure], hessian[np.ix_(sure, sure)], [each for each in priors if each.chance >= 1])
    if not len(unsure):
        return given
    across = hessian[np.ix_(sure, unsure)]
    follows = np.zeros((len(priors), len(unsure)))  # how all the slopes move with the optional ones
    follows[sure], follows[unsure] = -given.covariance @ across, np.eye(len(unsure))
    models = _Models(
        gradient[unsure] - given.mean @ across,
        hessian[np.ix_(unsure, unsure)] + across.T @ follows[sure],
        np.array([each.scale for each in priors if each.chance < 1])[:, None] * _SIZES,
        np.log(np.c_[1 - chance[unsure], chance[unsure] / 2, chance[unsure] / 2]),
        np.array([each.is_negative for each in priors])[unsure],
    )
    optional = models.average()
    mean, covariance = follows @ optional.mean, follows @ optional.covariance @ follows.T
    mean[sure] += given.mean
    covariance[np.ix_(sure, sure)] += given.covariance
    chance[unsure] = optional.chance
    return Centre(mean, covariance, chance, given.evidence + optional.evidence)


@dataclass(frozen=True)
class _Models:
    """A model gives each term one of the sizes, by its position."""

    gradient: Floats
    hessian: Floats
    scales: Floats  # (terms, sizes)
    log_prior: Floats  # (terms, sizes)
    is_negative: Bools

    def average(self) -> Centre:
        models = self._search()
        log_weight, means, covariances = self._solve(models)
        # A prior that is nearly all on one side gains or loses by how much of the posterior lies there.
        above = ndtr(ratio(means, np.sqrt(np.diagonal(covariances, 0, 1, 2).clip(0))))
        agrees = above * _CHANCE_OF_THE_OTHER_SIGN + (1 - above) * (1 - _CHANCE_OF_THE_OTHER_SIGN)
        log_weight = log_weight + np.log(2 * agrees) @ self.is_negative
        weight = np.exp(log_weight - log_weight.max())
        evidence = log_weight.max() + np.log(weight.sum()) - self.log_prior[:, 0].sum()
        is_unlikely = (weight @ (models > 0) < _LEAST_CHANCE * weight.sum()) & (models[weight.argmax()] == 0)
        weight *= ~(models[:, is_unlikely] > 0).any(axis=1)
        weight /= weight.sum()
        mean = weight @ means
        covariance = np.tensordot(weight, covariances, 1) + ((means - mean).T * weight) @ (means - mean)
        return Centre(mean, covariance, np.minimum(weight @ (models > 0), 1), float(evidence))

    def _search(self) -> Ints:
        count = len(self.gradient)
        waiting, seen, best = {bytes(count): 0.0}, {bytes(count)}, -np.inf
        for _ in range(_MOST_ROUNDS):
            batch = sorted(waiting, key=waiting.__getitem__, reverse=True)[:_EXPANDED_AT_ONCE]
            if not batch or waiting[batch[0]] < best - _WINDOW / 2:
                break
            models = np.array([list(key) for key in batch], np.uint8)
            changed = self._after_one_change(models.astype(np.intp))
            best = max(best, changed.max())
            model, term, size = np.nonzero(changed > best - _WINDOW)
            neighbours = models[model]
            neighbours[np.arange(len(model)), term] = size
            found = dict(zip(map(bytes, neighbours), changed[model, term, size].tolist(), strict=True))
            waiting = {key: value for key, value in waiting.items() if key not in batch}
            waiting |= {key: value for key, value in found.items() if key not in seen}
            seen.update(found)
        return np.frombuffer(b"".join(sorted(seen)), np.uint8).reshape(-1, count).astype(np.intp)

    def _solve(self, models: Ints) -> tuple[Floats, Floats, Floats]:
        """Each model's log probability, up to a constant, and its posterior mean and covariance."""
        terms = np.arange(len(self.gradient))
        scale = self.scales[terms, models]
        outer = scale[:, :, None] * scale[:, None, :]
        system = np.eye(len(terms)) + outer * self.hessian
        covariance = outer * np.linalg.inv(system)
        mean = covariance @ self.gradient
        evidence = (mean @ self.gradient - np.linalg.slogdet(system)[1]) / 2
        return evidence + self.log_prior[terms, models].sum(axis=1), mean, covariance

    def _after_one_change(self, models: Ints) -> Floats:
        """(models, terms, sizes) log probabilities, from the evidence on each term that the others leave."""
        terms, (log_weight, mean, covariance) = np.arange(len(self.gradient)), self._solve(models)
        variance, own = self.scales[terms, models] ** 2, covariance[:, terms, terms]
        is_in = variance > 0
        own, variance = np.where(is_in, own, 1), np.where(is_in, variance, 1)
        left = np.diag(self.hessian) - np.sum(self.hessian * (covariance @ self.hessian), axis=1)
        hessian = np.maximum(np.where(is_in, 1 / own - 1 / variance, left), 0)[..., None]
        gradient = np.where(is_in, mean / own, self.gradient - mean @ self.hessian)[..., None]
        widened = 1 + self.scales**2 * hessian
        worth = ((self.scales * gradient) ** 2 / widened - np.log(widened)) / 2 + self.log_prior
        return log_weight[:, None, None] + worth - np.take_along_axis(worth, models[..., None], axis=2)
