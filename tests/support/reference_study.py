"""The study's tests from their definitions, one variant at a time, in NumPy and SciPy."""

import numpy as np
from scipy import optimize, special, stats

WEIGHTS = {"p_additive": 0.55, "p_dominance": 0.15, "p_spread": 0.15, "p_shape": 0.15}
HIT = np.log(1e-3)
WAVE_WEIGHTS = 6 / (np.pi * np.arange(1, 7)) ** 2


def z_of(log_p):
    return -special.ndtri_exp(np.asarray(log_p, float) - np.log(2))


def log_two_sided(z):
    return np.log(2) + special.log_ndtr(-abs(z))


def residual(values, design, weights=None):
    root = np.ones(len(design)) if weights is None else np.sqrt(weights)
    fit = np.linalg.lstsq(design * root[:, None], (values.T * root).T, rcond=1e-10)[0]
    return values - design @ fit


def uniform(values):
    return (stats.rankdata(values) - 0.5) / len(values)


def filled(values):
    return np.where(np.isnan(values), np.nanmean(values), values)


def clipped(y):
    ordered, k = np.sort(y), max(2, len(y) // 200)
    median = ordered[len(y) // 2]
    reach = 3 * max(median - ordered[k], ordered[-1 - k] - median)
    return np.clip(y, median - reach, median + reach) if reach else y


def is_normal(values):
    errors = np.sqrt(np.array([6, 24]) / len(values))
    return (np.array([abs(stats.skew(values)), stats.kurtosis(values)]) < 4.99 * errors).all()


def het(x):
    return 1 - np.abs(x - 1)


def left_of(values, design, weights=None, leaves_out=False):
    """What the design leaves. A missing value is at the mean, or is left out and gives 0."""
    if not leaves_out:
        return residual(filled(values), design, weights)
    left, called = np.zeros(len(values)), ~np.isnan(values)
    left[called] = residual(
        values[called], design[called], None if weights is None else weights[called]
    )
    return left


def weakest(z):
    return log_two_sided(min(map(abs, z)) if len(set(np.sign(z))) == 1 else 0)


def robust_z(direction, values, groups):
    """By the larger of the pooled variance and the sandwich, both within genotypes."""
    within = values - [
        values[groups == g].mean() if g in groups else 0 for g in range(3)
    ] @ np.equal.outer(range(3), groups)
    pooled, sandwich = np.mean(within**2) * (direction @ direction), direction**2 @ within**2
    return direction @ values / np.sqrt(max(pooled, sandwich))


def brown_forsythe(direction, values, groups, n):
    left = values - direction * (direction @ values) / (direction @ direction)
    for own in (groups == g for g in np.unique(groups)):
        sample = left[own][:: 1 + own.sum() // max(2048, n // 32)]
        left[own] -= np.sort(sample)[len(sample) // 2]
    return robust_z(direction, abs(left), groups)


class Model:
    #: A variant that a smaller share of the people have is tested only on them.
    least_called = 0

    def test(self, x, **options):
        """A hit is tested again on the people with a call. Only then do its claims count."""
        found = self.among(x, False, **options)
        is_hit = np.nanmin([found[key] for key in ("p_value", *WEIGHTS)]) < HIT
        if np.isnan(x).any() and (is_hit or np.sum(~np.isnan(x)) < self.least_called * len(x)):
            found = self.among(x, True, **options)
        return found | {
            key: np.fmax(found[key], claimed) for key, claimed in found.pop("claims").items()
        }


def has_dominance(x):
    x = x[~np.isnan(x)]
    counts = np.maximum(1 - x, 0).sum(), het(x).sum(), np.maximum(x - 1, 0).sum()
    return x.min() >= 0 and x.max() <= 2 and min(counts) >= 20


def cauchy(log_ps, weights):
    log_ps, weights = np.array(log_ps), np.array(weights, float)
    log_ps, weights = log_ps[log_ps == log_ps], weights[log_ps == log_ps]
    if not len(log_ps):
        return np.nan
    weights /= weights.sum()
    if log_ps.min() < -30:
        return -special.logsumexp(-log_ps, b=weights)
    return stats.cauchy.logsf(weights @ (1 / np.tan(np.pi * np.minimum(np.exp(log_ps), 0.999))))


def saddlepoint(cumulants, x, low, high):
    """The normal deviate of P(X >= x), from a function that gives K, K' and K''."""
    t = optimize.brentq(lambda t: cumulants(t)[1] - x, low, high, xtol=1e-15)
    value, _, curvature = cumulants(t)
    w = np.sign(t) * np.sqrt(2 * (t * x - value))
    return w + np.log(t * np.sqrt(curvature) / w) / w


def log_chi_square_sum(x, weights):
    def cumulants(t):
        room = 1 - 2 * t * weights
        return -np.log(room).sum() / 2, (weights / room).sum(), 2 * ((weights / room) ** 2).sum()

    return special.log_ndtr(-saddlepoint(cumulants, x, -1e12, (1 - 1e-13) / (2 * weights.max())))


class Quantitative(Model):
    least_called = 0.95

    def __init__(self, y, covariates):
        self.y, self.design = y, np.column_stack([np.ones(len(y)), covariates])
        self.df = len(y) - np.linalg.matrix_rank(self.design)
        self.is_tied = np.unique(y, return_counts=True)[1].max() >= max(0.05 * len(y), 2)
        r = residual(special.ndtri(uniform(y)), self.design)
        scale = np.maximum(abs(r) - residual(abs(r), self.design), 0.2 * abs(r).mean())
        u = uniform(np.round(r / scale, 10))
        self.location = residual(special.ndtri(u), self.design)
        self.spread = residual(special.ndtri(uniform(np.round(abs(u - 0.5), 12))), self.design)
        waves = np.sqrt(2 * WAVE_WEIGHTS) * np.cos(np.pi * np.outer(u, np.arange(1, 7)))
        self.waves = residual(waves, self.design)
        self.eigenvalues = np.maximum(np.linalg.eigvalsh(self.waves.T @ self.waves / self.df), 0)

    def among(self, x, leaves_out, second_look=True):
        is_genotype = np.nanmin(x) >= 0 and np.nanmax(x) <= 2
        limit = np.log(2e-3 if self.is_tied else 1e-4) if second_look and is_genotype else -np.inf
        used = ~np.isnan(x) if leaves_out else np.ones(len(x), bool)
        design, d = self.design[used], left_of(x, self.design, None, leaves_out)
        df = len(design) - np.linalg.matrix_rank(design)
        beta = d @ self.y / (d @ d)
        left = residual(self.y[used], np.column_stack([design, d[used]]))
        error = np.sqrt(left @ left / (df - 1) / (d @ d))
        found = {"beta": beta, "standard_error": error}
        found["p_value"] = np.log(2) + stats.t.logsf(abs(beta / error), df - 1)
        found["may_be_dealt"] = found["p_value"] < HIT and not is_normal(
            residual(self.y, self.design)
        )
        predicted = self.design @ np.linalg.lstsq(design, filled(x)[used], rcond=1e-10)[0]
        predicted += np.nanmean(x) - predicted.mean()

        # Each direction, with what the three genotypes add to it.
        directions = [(d, np.arange(3.0))]
        if has_dominance(x):
            h = left_of(het(x), self.design, None, leaves_out)
            slope = h @ d / (d @ d)
            directions.append((h - slope * d, np.array([0, 1, 0]) - slope * np.arange(3)))

        def along(k, scores):
            """As if the scores' variances were the same among the people who are used."""
            v, variances = directions[k][0], (residual(scores[used], design) ** 2).sum(axis=0) / df
            return v @ scores * np.sqrt((scores**2).sum(axis=0) / self.df / variances / (v @ v))

        def single(k, score):
            if k == len(directions):
                return np.nan
            scores = score[:, None] / np.sqrt(score @ score / self.df)
            z = along(k, scores)
            if log_two_sided(z[0]) < limit:
                z = z * self.share_left(predicted, k, *directions[k], scores, z)
            return log_two_sided(z[0])

        found["p_additive"], found["p_dominance"] = (single(k, self.location) for k in (0, 1))
        found["p_spread"] = single(0, self.spread)
        products = [along(k, self.waves) for k in range(len(directions))]
        parts, weights = [v @ v for v in products], np.tile(self.eigenvalues, len(directions))
        found["T"] = (sum(parts) - weights.sum()) / len(x)
        if log_chi_square_sum(sum(parts), weights) < limit:
            for k, product in enumerate(products):
                if parts[k] >= self.eigenvalues.sum():
                    parts[k] *= (
                        self.share_left(predicted, k, *directions[k], self.waves, product) ** 2
                    )
        found["p_shape"] = log_chi_square_sum(sum(parts), weights)
        found["p_any"] = cauchy([found[key] for key in WEIGHTS], [*WEIGHTS.values()])

        called, claims = ~np.isnan(x), {}
        groups = np.rint(x[called]) * is_genotype
        measured = clipped(self.y)
        scales = [residual(measured, self.design)[called], self.location[called]]
        if found["p_dominance"] < HIT:
            z = [robust_z(directions[1][0][called], values, groups) for values in scales]
            if self.is_tied:
                parts = [
                    scales[0][groups == g] + np.mean(measured - measured.min()) for g in range(3)
                ]
                means, variances = np.array([(v.mean(), v.var() / len(v)) for v in parts]).T
                contrast = np.array([-0.5, 1, -0.5])
                z.append(contrast @ np.log(means) / np.sqrt(contrast**2 @ (variances / means**2)))
            claims["p_dominance"] = weakest(z)
        if found["p_spread"] < HIT:
            is_moved = self.is_tied and abs(robust_z(d[called], scales[0], groups)) > 2.576
            z = [brown_forsythe(d[called], values, groups, len(x)) for values in scales]
            claims["p_spread"] = 0 if is_moved else weakest(z)
        return found | {"claims": claims}

    def share_left(self, predicted, is_h, direction, coding, scores, products):
        p, score = np.clip(predicted / 2, 1e-7, 1 - 1e-7), scores @ products
        total = products @ products * np.sqrt(direction @ direction)
        observed = total + (2 * p**2 @ score if is_h else 0)
        if observed <= 0:
            return 0
        if not self.is_tied:
            share = observed / total
            return share if share < 0.9 else 1
        chances = stats.binom.pmf(np.arange(3), 2, p[:, None])
        centred = coding - (chances @ coding)[:, None]
        terms = centred * score[:, None]

        def cumulants(t):
            value = special.logsumexp(t * terms, b=chances, axis=1)
            tilted = chances * np.exp(t * terms - value[:, None])
            means = (tilted * terms).sum(axis=1)
            return value.sum(), means.sum(), (tilted * terms**2).sum() - means @ means

        x = observed * np.sqrt((chances * centred**2).sum() / (direction @ direction))
        z = products @ products / np.sqrt(score @ score / self.df)
        share = saddlepoint(cumulants, x, 0, 100 / abs(terms).max()) / z
        return share if share < 0.97 else 1


def logistic_fit(y, design, firth=False):
    """The coefficients and their covariance, by a general optimiser."""

    def information(b):
        p = special.expit(design @ b)
        return design.T @ (design * (p * (1 - p))[:, None])

    def score(b):
        p = special.expit(design @ b)
        leverage = p * (1 - p) * np.sum(design @ np.linalg.inv(information(b)) * design, axis=1)
        return design.T @ (y - p + firth * leverage * (0.5 - p))

    start = np.zeros(design.shape[1])
    for _ in range(5):
        start += 0.5 * np.linalg.solve(information(start), score(start))
    fit = optimize.root(score, start, tol=1e-12).x
    assert abs(score(fit)).max() < 1e-7
    return fit, np.linalg.inv(information(fit))


class Binary(Model):
    def __init__(self, y, covariates):
        self.y, self.design = y, np.column_stack([np.ones(len(y)), covariates])
        self.p = special.expit(self.design @ logistic_fit(y, self.design)[0])

    def log_p(self, g):
        p, score = self.p, abs(g @ (self.y - self.p))
        if (z := score / np.sqrt(p * (1 - p) @ g**2)) <= 2:
            return log_two_sided(z)

        def tail(g):
            def cumulants(t):
                tilted = special.expit(special.logit(p) + t * g)
                value = np.logaddexp(np.log1p(-p), np.log(p) + t * g).sum() - t * g @ p
                return value, g @ (tilted - p), g**2 @ (tilted * (1 - tilted))

            if cumulants(1e6)[1] <= score:
                return -np.inf
            return special.log_ndtr(-saddlepoint(cumulants, score, 0, 1e6))

        return np.logaddexp(tail(g), tail(-g))

    def among(self, x, leaves_out):
        weights, left, claims = self.p * (1 - self.p), self.y - self.p, {}
        d = left_of(x, self.design, weights, leaves_out)
        variance = weights @ d**2
        found = {"beta": d @ left / variance, "standard_error": variance**-0.5}
        found |= dict.fromkeys(WEIGHTS, np.nan) | {"T": (d @ left) ** 2 / variance - 1}
        found["p_value"] = found["p_additive"] = self.log_p(d)
        if has_dominance(x):
            h = left_of(het(x), np.column_stack([self.design, d]), weights, leaves_out)
            found["p_dominance"] = self.log_p(h)
            found["T"] += (h @ left) ** 2 / (weights @ h**2) - 1
            if found["p_dominance"] < HIT:
                claims["p_dominance"] = self.claim_of_dominance(d, h)
        found["T"] /= len(x)
        if found["p_value"] < np.log(1e-3):
            fit, covariance = logistic_fit(self.y, np.column_stack([self.design, d]), firth=True)
            found["beta"], found["standard_error"] = fit[-1], np.sqrt(covariance[-1, -1])
        found["p_any"] = cauchy([found[key] for key in WEIGHTS], [*WEIGHTS.values()])
        return found | {"claims": claims}

    def claim_of_dominance(self, d, h):
        """Against the additive model, for the log odds and for the risk."""
        line, offset = np.column_stack([np.ones(len(d)), d]), special.logit(self.p)
        fit = optimize.root(lambda b: (self.y - special.expit(offset + line @ b)) @ line, [0, 0]).x
        p = special.expit(offset + line @ fit)
        scales = (residual(h, line, p * (1 - p)), p), (residual(h, line), self.p)
        return weakest([x @ (self.y - q) / np.sqrt(p * (1 - p) @ x**2) for x, q in scales])


class Nominal(Model):
    def __init__(self, y, covariates):
        self.classes = [Binary((y == label) * 1.0, covariates) for label in np.unique(y)]

    def among(self, x, leaves_out):
        each = [model.among(x, leaves_out) for model in self.classes]
        claimed = [
            np.fmax(one["p_dominance"], one["claims"].get("p_dominance", np.nan)) for one in each
        ]
        found = {key: cauchy([one[key] for one in each], [1] * len(each)) for key in WEIGHTS}
        variances = [model.y.var() for model in self.classes]
        return found | {
            "p_value": found["p_additive"],
            "p_any": cauchy([found[key] for key in WEIGHTS], [*WEIGHTS.values()]),
            "T": np.average([one["T"] for one in each], weights=variances),
            "claims": {"p_dominance": cauchy(claimed, [1] * len(each))},
            "beta": np.nan,
            "standard_error": np.nan,
        }


def forward_selection(model, x, y, covariates, threshold):
    """Each lead's column and its logarithm of p_any."""
    log_p = {j: model(y, covariates).test(x[:, j])["p_any"] for j in range(x.shape[1])}
    log_p, leads = {j: value for j, value in log_p.items() if value < np.log(1e-3)}, []
    while log_p and log_p[best := min(log_p, key=log_p.get)] <= np.log(threshold):
        own, copies = log_p.pop(best), x[:, best].copy()
        for lead, _ in leads:  # a linked lead's missing calls would leave its effect to this one
            if np.corrcoef(filled(x[:, lead]), filled(x[:, best]))[0, 1] ** 2 > 0.01:
                copies[np.isnan(x[:, lead])] = np.nan
                own = model(y, covariates).test(copies)["p_any"]
        if own > np.log(threshold):
            continue
        leads.append((best, own))
        covariates = np.column_stack([covariates, filled(x[:, best]), filled(het(x[:, best]))])
        refitted = model(y, covariates)
        log_p = {j: refitted.test(x[:, j])["p_any"] for j in log_p}
    return leads
