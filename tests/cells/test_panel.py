"""`panel` and its command: what they choose, what they report, and what they refuse."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import ranksieve as rs
from accuracy.panel_f1 import log_normalised, top_t_test_genes
from ranksieve.simulate import simulate_cells

anndata = pytest.importorskip("anndata")


@pytest.fixture(scope="module")
def cells():
    return simulate_cells(0, 900, 300, 6, density=0.3).to_anndata()


@pytest.fixture(scope="module")
def panel(cells):
    return rs.panel(cells, "cell_type", 8)


def planted(sizes=(200, 200, 200, 200, 12)):
    """Gene k is up in type k. Gene 5 is another marker of type 0, and gene 6 is down in type 1."""
    rng, types = np.random.default_rng(0), np.repeat(list("abcde"), sizes)
    levels = np.full((5, 60), 0.3)
    levels[range(5), range(5)], levels[0, 5], levels[:, 6] = 8, 2, [9, 0.1, 9, 9, 9]
    return rng.poisson(np.repeat(levels, sizes, axis=0)), types


def test_a_panel_beats_t_tests_on_new_donors_and_reports_its_f1():
    cells = simulate_cells(0, 8000, 2000, 15)
    x, types = log_normalised(cells.counts), np.unique(cells.types, return_inverse=True)[1]
    is_new = np.isin(cells.donors, ["donor1", "donor2", "donor3"])
    found = rs.panel(x[~is_new], types[~is_new], 25, groups=cells.donors[~is_new])

    def f1(genes):
        model = LogisticRegression(max_iter=300, tol=1e-3).fit(x[~is_new][:, genes], types[~is_new])
        return f1_score(types[is_new], model.predict(x[is_new][:, genes]), average="macro")

    assert f1(found.indices) > f1(top_t_test_genes(x[~is_new], types[~is_new], 25)) + 0.07
    assert found.f1 == pytest.approx(f1(found.indices), abs=0.03)


def test_shuffled_types_are_at_chance():
    rng = np.random.default_rng(0)
    found = rs.panel(rng.poisson(1, (300, 1000)), rng.integers(5, size=300), 20)
    assert found.f1 == pytest.approx(0.2, abs=0.05)


def test_types_that_are_only_donors_have_no_f1_to_boast(caplog):
    rng, donors = np.random.default_rng(0), np.repeat(range(20), 20)
    x = rng.normal(size=(400, 50)) + 2 * rng.normal(size=(20, 50))[donors]
    assert rs.panel(x, donors % 2, 20).f1 > 0.85
    assert rs.panel(x, donors % 2, 20, groups=donors).f1 < 0.7
    found = rs.panel(x, np.where(donors == 0, 2, donors % 2), 3, groups=donors)
    assert found.types.f1.isna().tolist() == [False, False, True]
    assert "can't be split by group: 2" in caplog.text
    alone = rs.panel(x[:40], donors[:40], 3, groups=donors[:40])
    assert np.isnan(alone.f1)
    assert "F1 is unknown" in alone.report()


def test_markers_name_their_types_direction_shares_and_substitutes():
    counts, types = planted()
    found = rs.panel(np.log1p(counts), types, 6)
    markers = found.markers.set_index("name")
    assert set(found.indices[:5]) == {0, 2, 3, 4, 6}
    assert found.indices[5] > 6
    assert markers.marks.iloc[5] == markers.loc["x4", "substitutes"] == []
    assert markers.loc["x4", ["marks", "direction"]].tolist() == [["e"], "up"]
    assert markers.loc["x6", ["marks", "direction"]].tolist() == [["b"], "down"]
    assert markers.loc["x6", "tells_apart"][1] == "b"
    assert markers.loc["x0", "substitutes"] == ["x5"]
    assert markers.loc["x2", "share_inside"] == np.mean(counts[types == "c", 2] > 0)
    assert markers.loc["x2", "share_outside"] == pytest.approx(np.mean(counts[types != "c", 2] > 0))
    assert found.types.cells.tolist() == [200, 200, 200, 200, 12]
    assert found.types.f1.min() > 0.9


def test_twin_types_are_confused_with_each_other():
    counts, types = planted()
    types[:100] = "z"
    confused = rs.panel(counts, types, 5).types.set_index("type").confused_with
    assert (confused["a"], confused["z"]) == ("z", "a")


def test_a_type_of_too_few_cells_is_reported(caplog):
    found = rs.panel(*planted((50, 50, 50, 6, 2)), 4)
    assert found.types.cells.tolist() == [50, 50, 50, 6, 2]
    assert found.types.f1.isna().tolist() == [False] * 4 + [True]
    assert "under 3 cells: e" in caplog.text
    assert "rough markers and F1: d" in caplog.text


def test_a_prefix_is_a_smaller_panel_and_include_comes_first(cells, panel):
    assert rs.panel(cells, "cell_type", 3).names == panel.names[:3]
    found = rs.panel(cells, "cell_type", 5, include=["G7", panel.names[0], 9, "G7"])
    assert found.names[:3] == ["G7", panel.names[0], "G9"]
    assert len(set(found.names)) == 5


def test_it_fills_the_panel_after_a_perfect_fit():
    types = np.repeat([0, 1, 2], 20)
    x = np.column_stack([np.eye(3)[types] * 1e30, np.eye(3)[types] / 2, np.zeros(60)])
    found = rs.panel(x, types, 7, include=[6])
    assert sorted(found.indices) == list(range(7))
    assert found.f1 == 1
    assert found.markers.marks[0] == []


def test_counts_are_normalised_and_other_values_are_not(cells, panel):
    logged = rs.panel(log_normalised(cells.X), cells.obs.cell_type, 8)
    assert (panel.were_counts, logged.were_counts) == (True, False)
    assert logged.indices.tolist() == panel.indices.tolist()


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix, sparse.spmatrix])
def test_every_form_of_the_cells_gives_one_panel(tmp_path, cells, panel, layout):
    other = cells.copy()
    other.X = cells.X.toarray().astype(np.int16) if layout is sparse.spmatrix else layout(cells.X)
    other.write_h5ad(path := tmp_path / "cells.h5ad", compression="gzip")
    backed = anndata.read_h5ad(path, backed="r")
    for form in (other, backed, rs.read(path)):
        assert rs.panel(form, "cell_type", 8).records() == panel.records()
    backed.file.close()


def test_threads_budget_and_pickling_change_nothing(cells, panel):
    steps = []
    for options in ({"n_threads": 1, "memory": "200MB"}, {"n_threads": 13}):
        found = rs.panel(cells, "cell_type", 8, progress=steps.append, **options)
        found = pickle.loads(pickle.dumps(found))
        assert (found.records(), found.f1) == (panel.records(), panel.f1)
    assert [(each.done, each.total) for each in steps] == [(k + 1, 8) for k in range(8)] * 2


def test_a_large_file_is_sampled_and_never_loaded(tmp_path):
    cells = simulate_cells(0, 4000, 200, 4, density=0.6).to_anndata()
    large = anndata.concat([cells] * 40, index_unique="-")
    large.write_h5ad(path := tmp_path / "large.h5ad")
    expected, data = rs.panel(large, "cell_type", 4), rs.read(path, target="cell_type")
    tracemalloc.start()
    found = rs.panel(data, data.y, 4, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.records() == expected.records()
    assert peak < 8 * large.X.nnz / 2


def test_a_table_with_text_and_gaps(caplog):
    counts, types = planted()
    frame = pd.DataFrame(counts.astype(float)).assign(label=types, cell_id=range(len(types)))
    frame.iloc[::7, 1] = np.nan
    found = rs.panel(frame, types, 5)
    assert found.were_counts
    assert set(found.indices) < {0, 1, 2, 3, 4, 5, 6}
    assert "column of text or dates: label" in caplog.text
    assert "filled 116 missing values" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"include": ["g12"]}, "'g12', which is no gene of X; did you mean 'G12'"),
        ({"include": [300]}, "'300', which is no gene"),
        ({"include": ["G1", "G2", "G3"], "n_genes": 2}, "include has 3 genes"),
        ({"n_genes": 301}, "X has 300 genes"),
        ({"n_genes": 0}, "n_genes must be a whole number"),
        ({"y": "celltype"}, "did you mean 'cell_type'"),
        ({"y": np.linspace(0, 1, 900)}, "900 types among 900 cells"),
        ({"y": ["T"] * 900}, "y has 1 type"),
        ({"groups": ["one"] * 900}, "groups has 1 group"),
        ({"layer": "counts"}, "no layer 'counts'"),
        ({"memory": "1MB"}, r"need at least \d+MB"),
    ],
)
def test_refusals(cells, arguments, message):
    with pytest.raises(rs.InputError, match=message):
        rs.panel(cells, **{"y": "cell_type", "n_genes": 5} | arguments)


def test_constant_and_infinite_genes_are_refused_by_name():
    counts, types = planted()
    counts[:, 10:] = np.arange(50) % 2
    with pytest.raises(rs.InputError, match="only 10 of the 60 genes vary"):
        rs.panel(counts, types, 11)
    with pytest.raises(rs.InputError, match="column 3 of X is infinite"):
        rs.panel(np.where(np.arange(60) == 3, np.inf, counts), types, 2)


def test_the_command(tmp_path, cli, cells):
    cells = cells.copy()
    names = {"A1": "=1+1", "A2": "$x^$"}
    cells.obs["cell_type"] = cells.obs.cell_type.cat.rename_categories(names).cat.as_ordered()
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    options = "--target", "cell_type", "-k", 6, "--include", "G1,G2", "--groups", "donor"
    files = "--out", tmp_path / "panel.tsv", "--plot", tmp_path / "panel.png"
    run = cli("panel", path, *options, *files, "--json")
    expected = rs.panel(cells, "cell_type", 6, include=["G1", "G2"], groups="donor")
    assert run.names == expected.names == pd.read_csv(files[1], sep="\t").name.tolist()
    assert {row["type"]: row["cells"] for row in run.json["types"]} == dict(
        cells.obs.cell_type.value_counts()
    )
    assert run.json["f1"] == pytest.approx(expected.f1, abs=0.03)
    assert "\t=1+1" not in files[1].read_text()
    assert files[3].read_bytes().startswith(b"\x89PNG")
    assert "confused_with" in cli("panel", path, *options).out
    assert cli("panel", path, "--target", "cell_type", "-k", 3, "--include", "CD3E").status == 2


def test_the_plot_has_a_dot_for_each_gene_and_type(panel):
    dots, curve, _ = panel.plot().axes
    assert {label.get_text() for label in dots.get_xticklabels()} == set(panel.names)
    assert len(dots.collections[0].get_offsets()) == 8 * 6
    assert curve.lines[0].get_xydata()[-1].tolist() == [8, panel.f1]


def test_pbmc(real_data):
    found = rs.panel(rs.read(real_data / "pbmc68k_sparse_modern.h5ad"), "bulk_labels", 20)
    markers, f1 = found.markers.set_index("name"), found.types.set_index("type").f1
    assert markers.loc["CD79A", "marks"] == ["CD19+ B"]
    assert f1["CD34+"] > 0.8
    assert found.f1 > 0.6
