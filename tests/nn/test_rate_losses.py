import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit
from sklearn import metrics as sk

import ranksieve as rs
from ranksieve import metrics, nn
from support.strategies import seeds

LOSSES = {
    "fnr": lambda **o: nn.FNRAtFPRLoss(0.1, **o),
    "precision": lambda **o: nn.PrecisionAtRecallLoss(0.8, **o),
    "partial auc": lambda **o: nn.PartialAUCLoss(0.3, **o),
    "pr auc": lambda **o: nn.PRAUCLoss(**o),
}
MODES = ["quantile", "surrogate", "tracked"]


def sample(seed=0, shape=(40, 2)):
    rng = np.random.default_rng(seed)
    labels = rng.random(shape) < 0.4
    labels[0], labels[1] = True, False
    return torch.tensor(rng.normal(size=shape) + labels).requires_grad_(), torch.tensor(labels)


@pytest.mark.parametrize("surrogate", ["sigmoid", "softplus"])
@pytest.mark.parametrize("name", LOSSES)
def test_the_implicit_gradient_is_the_finite_difference(name, surrogate):
    scores, labels = sample(shape=(16, 2))
    loss = LOSSES[name](threshold="surrogate", surrogate=surrogate, tau=1.7)
    assert torch.autograd.gradcheck(lambda s: loss(s, labels), scores, atol=1e-8, rtol=1e-6)


def test_values_by_definition():
    scores, labels = sample(shape=(200,))
    positives, negatives = scores[labels].detach().numpy(), scores[~labels].detach().numpy()
    solved = brentq(lambda t: expit(2 * (negatives - t)).mean() - 0.1, -20, 20, xtol=1e-14)
    exact = np.sort(negatives)[::-1][int(0.1 * len(negatives))]
    for mode, t in (("surrogate", solved), ("quantile", exact), ("tracked", exact)):
        loss = nn.FNRAtFPRLoss(0.1, threshold=mode, tau=2)
        assert loss(scores, labels).item() == pytest.approx(expit(2 * (t - positives)).mean())
        assert loss.thresholds.item() == pytest.approx(t)
    top = np.sort(negatives)[-int(np.ceil(0.1 * len(negatives))) :]
    assert nn.PairwiseAUCLoss(0.1)(scores, labels).item() == pytest.approx(
        expit(top - positives[:, None]).mean()
    )


def test_sharp_losses_tend_to_the_metrics():
    scores, labels = sample(shape=(4000,))
    expected = {
        "fnr": metrics.fnr_at_fpr(scores, labels, 0.1),
        "precision": 1 - metrics.precision_at_recall(scores, labels, 0.8),
        "pr auc": 1 - metrics.pr_auc(scores, labels),
    }
    for name, value in expected.items():
        assert LOSSES[name](tau=1e4)(scores, labels).item() == pytest.approx(value, abs=0.01)
    whole = nn.PartialAUCLoss(1.0, n_bins=100, tau=1e4)(scores, labels).item()
    assert whole == pytest.approx(1 - metrics.partial_auc(scores, labels, 1.0), abs=0.003)


def test_any_objective_and_constraint():
    scores, labels = sample(shape=(16, 2))
    for constraint in ("coverage", "tnr", "fnr"):
        loss = nn.ImplicitThresholdLoss(
            lambda r: r["fnr"] + r["fpr"] ** 2, constraint, [0.3, 0.6], threshold="surrogate"
        )
        assert torch.autograd.gradcheck(lambda s, loss=loss: loss(s, labels), scores, atol=1e-8)


@pytest.mark.parametrize(
    "make",
    [
        *(lambda m=m, f=f: f(threshold=m) for m in MODES for f in LOSSES.values()),
        nn.PairwiseAUCLoss,
    ],
)
@pytest.mark.parametrize("only", [False, True])
def test_an_attribute_that_lacks_a_class_adds_zero(make, only):
    scores, labels = sample()
    labels[:, 1] = only
    value = make()(scores, labels)
    assert value.item() == pytest.approx(make()(scores[:, 0], labels[:, 0]).item() / 2)
    (gradient,) = torch.autograd.grad(value, scores)
    assert gradient.isfinite().all()
    assert (gradient[:, 1] == 0).all()


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("mode", MODES)
def test_scores_far_apart_stay_finite(name, mode):
    scores, labels = sample()
    loss = LOSSES[name](threshold=mode)
    for scale in (1, 1e6):
        assert torch.autograd.grad(loss(scores.float() * scale, labels), scores)[0].isfinite().all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, 2], "0 or 1; got 2"),
        ([-1, 1, 1], "0 or 1"),
        ([0, 0.5, 1], "0 or 1"),
        ([0, 1], "shape"),
    ],
)
def test_bad_labels(labels, message):
    for loss in (nn.FNRAtFPRLoss(0.1), nn.PairwiseAUCLoss()):
        with pytest.raises(rs.InputError, match=message):
            loss(torch.zeros(3), torch.tensor(labels))


def test_tracked_thresholds_follow_steps_and_are_corrected():
    model, x, labels = torch.nn.Linear(3, 1), torch.randn(500, 3), torch.rand(500) < 0.3
    options = {"threshold": "tracked", "correct_every": 4, "correction_batches": 1}
    following, still = (
        nn.FNRAtFPRLoss(0.1, parameters=model.parameters(), **options),
        nn.FNRAtFPRLoss(0.1, **options),
    )
    paths = []
    for _ in range(4):
        (following(model(x), labels) + still(model(x), labels)).backward()
        paths.append([following.thresholds.item(), still.thresholds.item()])
        model.bias.data += 1
    np.testing.assert_allclose(
        np.array(paths) - paths[0][0], [[0, 0], [1, 0], [2, 0], [3, 3]], atol=1e-5
    )


def test_thresholds_are_saved_and_frozen_in_evaluation():
    loss, restored = (nn.PartialAUCLoss(0.2, threshold="tracked") for _ in range(2))
    for seed in range(12):
        loss(*sample(seed))
    state = copy.deepcopy(loss.state_dict())
    restored.load_state_dict(state)
    assert restored.eval()(*sample(20)) == loss.eval()(*sample(20))
    torch.testing.assert_close(restored.state_dict(), state)
    assert state["thresholds"].shape == (2, 10)


WEIGHED = [
    *(lambda m=m, f=f: f(threshold=m) for m in MODES for f in LOSSES.values()),
    lambda: nn.PairwiseAUCLoss(0.3),
]


@pytest.mark.parametrize("make", WEIGHED)
def test_weights_count_as_repeated_rows(make):
    weighed, repeated = make(), make()
    for seed in range(3):
        (scores, labels), counts = sample(seed), torch.randint(4, (40,))
        copies = (t.repeat_interleave(counts, 0) for t in (scores, labels))
        values = weighed(scores, labels, sample_weight=counts / 64), repeated(*copies)
        torch.testing.assert_close(*values)
        torch.testing.assert_close(*(torch.autograd.grad(value, scores) for value in values))


@pytest.mark.parametrize("make", WEIGHED)
def test_ignored_labels_and_empty_batches(make):
    scores, labels = sample()
    marked = labels.long()
    marked[30:, 0] = marked[20:, 1] = -100
    each = [make()(scores[:n, a], labels[:n, a]) for a, n in enumerate((30, 20))]
    found = make()(scores.where(marked >= 0, torch.nan), marked)
    torch.testing.assert_close(found, sum(each) / 2)
    assert make()(scores[:0], labels[:0]) == make()(scores, torch.full((40, 2), -100)) == 0


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, torch.nan, 1], [1, 1]])
def test_bad_weights(weights):
    with pytest.raises(rs.InputError, match="sample_weight"):
        nn.PRAUCLoss()(torch.zeros(3), torch.tensor([0, 1, 1]), sample_weight=torch.tensor(weights))


def test_tracked_thresholds_keep_up_with_drifting_scores():
    losses = [
        nn.FNRAtFPRLoss(0.01, **options)
        for options in (
            {"threshold": "tracked"},
            {"threshold": "tracked", "correct_every": 100},
            {},
        )
    ]
    errors = []
    for step in range(90):
        scores, labels = torch.randn(64) + step / 20, torch.rand(64) < 0.1
        for loss in losses:
            loss(scores.masked_fill(torch.tensor(step == 50), torch.inf), labels)
        errors += [[loss.thresholds.item() - step / 20 - 2.326 for loss in losses]] * (step != 50)
    default, stale, of_batch = np.abs(errors[10:]).mean(0)
    assert default < 0.25 < of_batch < 1 < stale


def plane(seed, n=20_000):
    rng = np.random.default_rng(seed)
    labels, x = rng.random(n) < 0.3, rng.normal(size=(n, 2))
    is_decoy = ~labels & (rng.random(n) < 0.04)
    x[labels] += [3, 1.5]
    x[is_decoy] = x[is_decoy] / 2 + [5, 0]
    return torch.tensor(x).float(), torch.tensor(labels).float()


def plane_fnr(make_loss):
    torch.manual_seed(0)
    (x, y), (x_test, y_test), model = plane(0), plane(1), torch.nn.Linear(2, 1)
    loss, optimizer = make_loss(model), torch.optim.Adam(model.parameters(), 0.05)
    for rows in torch.randint(len(x), (500, 2048)):
        optimizer.zero_grad()
        loss(model(x[rows])[:, 0], y[rows]).backward()
        optimizer.step()
    return metrics.fnr_at_fpr(model(x_test)[:, 0], y_test, 0.01)


@pytest.mark.slow
def test_beats_cross_entropy_where_a_few_negatives_look_positive():
    assert plane_fnr(lambda _: nn.FNRAtFPRLoss(0.01)) <= 0.53
    assert (
        plane_fnr(lambda m: nn.FNRAtFPRLoss(0.01, threshold="tracked", parameters=m.parameters()))
        <= 0.55
    )
    assert plane_fnr(lambda _: torch.nn.BCEWithLogitsLoss()) >= 0.6


@given(
    seeds,
    st.integers(4, 200),
    st.sampled_from([0, 1, 8]),
    st.sampled_from([0.01, 0.1, 0.5, 1.0]),
)
def test_metrics_equal_scikit_learn_with_ties(seed, n, digits, rate):
    scores, labels = (t.detach().numpy() for t in sample(seed, (n,)))
    scores = scores.round(digits).astype(np.float32)
    assert metrics.partial_auc(scores, labels, rate) == pytest.approx(
        sk.roc_auc_score(labels, scores, max_fpr=rate), abs=1e-12
    )
    assert metrics.pr_auc(scores, labels) == pytest.approx(
        sk.average_precision_score(labels, scores), abs=1e-12
    )

    cuts = [np.inf, *np.unique(scores)]
    best = min(np.mean(scores[labels] < t) for t in cuts if np.mean(scores[~labels] >= t) <= rate)
    deployed = scores >= metrics.threshold_at_fpr(scores, labels, rate)
    assert metrics.fnr_at_fpr(scores, labels, rate) == pytest.approx(best)
    assert (1 - deployed[labels].mean(), deployed[~labels].mean() <= rate) == (
        pytest.approx(best),
        True,
    )

    precisions, recalls, _ = sk.precision_recall_curve(labels, scores)
    deployed = scores >= metrics.threshold_at_recall(scores, labels, rate)
    found = metrics.precision_at_recall(scores, labels, rate)
    assert found == pytest.approx(precisions[recalls >= rate][-1])
    assert (labels[deployed].mean(), deployed[labels].mean() >= rate) == (
        pytest.approx(found),
        True,
    )


def test_metrics_by_attribute_and_their_checks():
    scores, labels = sample()
    assert metrics.pr_auc(scores, labels).tolist() == [
        metrics.pr_auc(scores[:, a], labels[:, a]) for a in (0, 1)
    ]
    assert metrics.partial_auc(np.zeros(40), labels[:, 0], 0.4, fpr_low=0.1) == pytest.approx(0.5)
    with pytest.raises(rs.InputError, match="one class"):
        metrics.pr_auc([1, 2], [1, 1])
