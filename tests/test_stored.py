"""What a release pickled opens whole, and every public class has such a pickle."""

import inspect
import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from sklearn.base import clone, is_classifier

import ranksieve as rs
from support import DATA, PAPER, shapes, stored

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle")


def load(kind, release="ea26542"):
    return pickle.loads((DATA / f"{kind}_{release}.pickle").read_bytes())


def test_every_public_class_has_a_pickle():
    results = load("results")
    pairs = [*load("estimators").values(), *load("modules").values(), *load("datasets").values()]
    saved = [*results["others"], *(each[0] for each in [*results.values(), *pairs])]
    saved += [load("ranking", "0.2.0")[0], *load("panel", "0.2.0")[:2]]
    public = [getattr(rs, name) for name in dir(rs) if name[0] != "_"]
    for module in (rs.nn, rs.ops, rs.metrics, rs.simulate):
        public += [getattr(module, name) for name in module.__all__]
    classes = {each for each in public if inspect.isclass(each) and "ranksieve" in each.__module__}
    assert classes <= set(map(type, saved))


@pytest.mark.parametrize("name", ["SieveResult", "FOCIResult", "Study", "CisStudy"])
def test_results(name):
    result, records = load("results")[name]
    assert type(result) is getattr(rs, name)
    if name == "SieveResult":  # a pair's sign was an x
        records = [row | {"term": " * ".join(row["names"])} for row in records]
    assert result.records() == records != []
    assert pickle.loads(pickle.dumps(result)).records() == records
    if name == "CisStudy":
        assert len(result.tests) == records[0]["n_variants"]
    else:
        assert result.plot().axes


def test_a_panel():
    panel, cells, records = load("panel", "0.2.0")
    assert panel.records() == records != []
    assert panel.types.cells.sum() == cells.counts.shape[0]
    assert panel.plot().axes


def test_a_ranking():
    ranking, records = load("ranking", "0.2.0")
    assert ranking.records() == records != []
    assert ranking.plot().axes


def test_a_study_keeps_its_pairs_and_its_scan():
    results = load("results")
    study = results["Study"][0]
    assert study.pair_records() == results["pairs"]
    assert study.scan["p_x_age"].notna().sum() == 20
    assert study.plot_locus().axes


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ranksieve.RanksieveWarning")
def test_estimators_transform_and_refit():
    frame, y = stored.mixed_table()
    x = frame[["a", "b", "c", "d"]].to_numpy()
    for estimator, expected in load("estimators").values():
        np.testing.assert_allclose(stored.output_of(estimator, x[:5]), expected, rtol=1e-6)
        target = y > 1 if is_classifier(estimator) else y
        fresh = stored.output_of(clone(estimator).fit(x, target), x)
        np.testing.assert_array_equal(stored.output_of(estimator.fit(x, target), x), fresh)


def test_a_concrete_selector_still_reconstructs():
    selector, selected = load("estimators")["ConcreteSelector"]
    assert np.isfinite(selector.reconstruct(selected)).sum() == 5


def test_modules_go_on_from_their_state():
    modules = load("modules")
    layer, regulariser = modules.pop("attached")
    for name, (module, expected) in modules.items():
        torch.testing.assert_close(stored.called(module, 3), expected, msg=name)
    features = layer(torch.randn(9, 4))
    torch.testing.assert_close(regulariser(), rs.nn.DiversityRegularizer(0.1)(features))


@pytest.mark.parametrize("release", ["ea26542", "0.2.0"])
def test_datasets(tmp_path, monkeypatch, release):
    monkeypatch.chdir(tmp_path)
    stored.write_files(tmp_path)
    for key, (data, names, values, y, given) in load("datasets", release).items():
        fresh = rs.read(**stored.READS[key])
        assert (data.names, data.sample_ids) == (names, fresh.sample_ids)
        np.testing.assert_array_equal(data.y, y)
        np.testing.assert_array_equal(data.given.to_numpy(), given)
        np.testing.assert_array_equal(data.kept, fresh.kept)
        np.testing.assert_array_equal(data.to_numpy(), fresh.to_numpy())
        is_number = ~np.isnan(values)
        np.testing.assert_array_equal(data.to_numpy()[is_number], values[is_number])
        scores = (rs.foci(each, y, given=each.given).marginal_scores for each in (data, fresh))
        np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("name", "missing"),
    [("foci_ea26542", "draw"), ("foci_gaps_ea26542", "indicator"), ("foci_format_2", "indicator")],
)
def test_foci_checkpoints_resume(tmp_path, name, missing):
    frame, y = stored.mixed_table()
    x = frame if missing == "indicator" else frame[["a", "b", "c", "d"]].to_numpy()
    path = shutil.copy(DATA / f"{name}.json", tmp_path)
    picks = json.loads((DATA / f"{name}.json").read_text())["picks"]
    run = {"given": frame.c, "missing": missing, "checkpoint": path, "progress": pytest.fail}
    with pytest.raises(rs.InputError, match=r"resume it with --paper \(neighbors=1, alpha=None\)"):
        rs.foci(x, y, **run)
    found = rs.foci(x, y, **run, **PAPER)
    assert found.indices.tolist() == [pick["index"] for pick in picks if pick["gain"] > 0] != []


def test_a_checkpoint_of_exact_permutations_goes_on_with_the_screen(tmp_path):
    x, y = shapes.interaction(0, 300, 8)
    path = shutil.copy(DATA / "foci_tested_ea26542.json", tmp_path)
    saved = json.loads((DATA / "foci_tested_ea26542.json").read_text())["picks"]
    with pytest.raises(rs.InputError, match=r"with --neighbors 10 --permutations 199 \(neighbors"):
        rs.foci(x, y, checkpoint=path)
    found = rs.foci(x, y, neighbors=10, n_permutations=199, checkpoint=path)
    assert sorted(found.indices) == [0, 1, 2]
    assert found.p_estimates[:2].tolist() == [pick["p_estimate"] for pick in saved]


def test_an_older_checkpoint_goes_on_in_todays_format(tmp_path):
    frame, y = stored.mixed_table()
    x, path = frame[["a", "b", "c", "d"]].to_numpy(), tmp_path / "run.json"
    shutil.copy(DATA / "foci_ea26542.json", path)
    with pytest.raises(rs.InputError, match=r"y has other values.*An earlier release wrote it"):
        rs.foci(x, -y, given=frame.c, checkpoint=path, **PAPER)
    expected = rs.foci(x, y, given=frame.c, **PAPER, stop=False).records()
    for progress in (None, pytest.fail):
        found = rs.foci(
            x, y, given=frame.c, **PAPER, stop=False, checkpoint=path, progress=progress
        )
        assert found.records() == expected
