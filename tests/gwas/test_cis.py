"""Molecular traits in windows."""

import gzip
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ranksieve as rs
from accuracy import cis_power
from ranksieve import simulate
from ranksieve.io.positions import starts_of
from support import DATA
from support import reference_study as reference

N, P, WINDOW = 200, 2000, 400_000
IDS = [f"i{i}" for i in range(N)]


@pytest.fixture(scope="module")
def genes(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("cis")
    people = simulate.simulate_people(rng, N)
    calls = simulate.common_genotypes(rng, people, P)
    planted = simulate.simulate_expression(rng, people, calls, 40, strength=60)
    planted.values["gene1"][::7] = np.nan
    calls[rng.random(calls.shape) < 0.01] = -1
    simulate.write_plink(folder / "set", calls)
    simulate.write_table(folder / "c.txt", people.covariates)
    planted.write_bed(folder / "e.bed")
    data = rs.read(folder / "set", pheno=folder / "e.bed", covar=folder / "c.txt")
    study = rs.cis(data, window=WINDOW)
    return SimpleNamespace(folder=folder, data=data, study=study, calls=calls, **vars(planted))


@pytest.fixture
def run(genes, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(pheno, *options):
        files = genes.folder / "set", "--covar", genes.folder / "c.txt", "--pheno", pheno
        return cli("cis", *files, "--window", "4e5", "--out", "o", *options)

    return command


def assert_same(found, expected):
    assert found.traits_tsv() == expected.traits_tsv()
    pd.testing.assert_frame_equal(found.tests, expected.tests, check_exact=True)


def test_each_gene_has_the_tests_of_its_window(genes):
    studies = rs.gwas(genes.data, genes.data.traits, covariates=genes.data.given, loci=False)
    traits = genes.study.traits.set_index("trait")
    for name, (chromosome, start) in genes.starts.items():
        scan, row = studies[name].scan, traits.loc[name]
        scan = scan.assign(distance=scan["base_pair_location"] - start)
        scan = scan[(scan["chromosome"] == str(chromosome)) & (scan["distance"].abs() <= WINDOW)]
        own = genes.study.tests.query("trait == @name")
        for key in own.columns.intersection(scan.columns):
            np.testing.assert_array_equal(own[key], scan[key], key)
        best = scan.loc[scan["p_any"].idxmin()]
        for key in ("name", "distance", "beta", "standard_error", "p_any"):
            assert row[key] == best[key]
        combined = reference.cauchy(np.log(scan["p_any"]), np.ones(len(scan)))
        assert (row["n_variants"], np.log(row["p_trait"])) == (len(scan), pytest.approx(combined))
    np.testing.assert_allclose(traits["q_value"], stats.false_discovery_control(traits["p_trait"]))


def test_the_ends_of_a_window_are_in_it(genes):
    y = {"g": genes.values["gene0"]}
    found = rs.cis(genes.data, y, {"g": ("chr2", 100_000)}, window=40_000, mac=0).tests
    assert found["distance"].tolist() == [-40_000, -20_000, 0, 20_000, 40_000]


def test_power_and_false_findings():
    results = cis_power.main(seeds=1, genes=400, variants=20_000)
    assert results.mean("cis", "false") <= 0.1
    assert results.mean("cis", "additive") > results.mean("Bonferroni of p_value", "additive") - 0.1
    for effect in ("dominance", "spread"):
        assert results.mean("cis", effect) > 0.4 + results.mean("Bonferroni of p_value", effect)
    assert results.mean("cis", "named rightly") > 0.85


def test_equal_bits(genes, client, tmp_path):
    def study(**options):
        return rs.cis(genes.data, window=WINDOW, **options)

    with pytest.raises(rs.InputError, match="need at least") as refusal:
        study(memory="1MB")
    least, path = re.search(r"\d+MB", str(refusal.value))[0], tmp_path / "ckpt"
    for options in ({"n_threads": 3}, {"memory": least}, {"client": client}, {"checkpoint": path}):
        assert_same(study(**options), genes.study)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_same(study(checkpoint=path, n_threads=1), genes.study)
    with pytest.raises(rs.InputError, match="rint was False"):
        study(checkpoint=path, rint=True)


@pytest.mark.parametrize("is_distributed", [False, True])
def test_variants_in_any_order(genes, client, is_distributed):
    order, variants = np.random.default_rng(0).permutation(P), genes.data.variants
    x = pd.DataFrame(np.where(genes.calls < 0, np.nan, genes.calls), columns=genes.data.names)
    found = rs.cis(
        x.iloc[:, order],
        genes.data.traits,
        covariates=genes.data.given,
        window=WINDOW,
        chromosomes=variants.chromosomes[order],
        variant_positions=variants.positions[order],
        client=client if is_distributed else None,
    )
    assert found.traits_tsv() == genes.study.traits_tsv()


def test_a_gene_on_x_has_sex_as_a_covariate(tmp_path):
    rng, sexes = np.random.default_rng(0), 1 + np.arange(N) % 2
    calls = rng.binomial(2, 0.4, (N, 20))
    calls[sexes == 1, 10:] = 2 * rng.binomial(1, 0.4, (N // 2, 10))
    simulate.write_plink(tmp_path / "set", calls, chromosomes=np.repeat([1, 23], 10), sexes=sexes)
    data, y = rs.read(tmp_path / "set"), {"g": sexes + rng.normal(size=N)}
    found = rs.cis(data, y, {"g": ("chrX", 1)}).tests
    np.testing.assert_array_equal(found["p_any"], rs.gwas(data, y)["g"].scan["p_any"][10:])


def test_the_command_s_files(genes, run):
    done = run(genes.folder / "e.bed", "--json")
    assert done.json["traits"] == genes.study.records()
    header = "trait n_variants p_trait q_value name distance effect beta standard_error p_any"
    assert Path("o.cis.tsv").read_text().splitlines()[0].split() == header.split()
    pd.testing.assert_frame_equal(pd.read_parquet("o.cis.parquet"), genes.study.tests)
    assert {path.name for path in Path().iterdir()} == {"o.cis.tsv", "o.cis.parquet", "o.log"}
    assert re.search(r"40 traits and [\d,]+ tests: \d+ with q", run(genes.folder / "e.bed").out)


POSITIONS = {
    "a table": ("gene,Chromosome,TSS\n", "{name},chr{c},{x}"),
    "Matrix eQTL's": ("geneid\tchr\tleft\tright\n", "{name}\t{c}\t{x}\t{after}"),
    "with thousands": ("chrom\tposition\tid\n", "{c}\t{x:,}\t{name}"),
    "a bare BED": ("", "chr{c}\t{before}\t{after}\t{name}\t0\t+"),
    "the minus strand": ("", "{c}\t0\t{x}\t{name}\t0\t-"),
    "bare": ("", "{name} {c} {x}"),
}


@pytest.mark.parametrize("form", POSITIONS)
def test_positions_as_people_have_them(genes, run, form):
    header, row = POSITIONS[form]
    rows = [
        row.format(name=name, c=c, x=x, before=x - 1, after=x + 5000)
        for name, (c, x) in genes.starts.items()
    ]
    Path("p.txt").write_text(header + "\n".join(rows))
    pd.DataFrame(dict(genes.data.traits), IDS).rename_axis("IID").to_csv("e.csv")
    assert run("e.csv", "--positions", "p.txt").status == 0
    assert Path("o.cis.tsv").read_bytes() == genes.study.traits_tsv()


@pytest.mark.parametrize("form", ["e.h5ad", "genes in rows.tsv", "qtltools.bed.gz"])
def test_traits_as_people_have_them(genes, run, form):
    frame, options = pd.DataFrame(dict(genes.data.traits), IDS)[::-1], ()
    if form == "e.h5ad":
        data = pytest.importorskip("anndata").AnnData(frame * 0)
        data.obs["batch"], data.layers["log"] = 1.0 * np.arange(N), frame.to_numpy()
        data.write_h5ad(form)
        options = "--layer", "log"
    elif form.endswith(".tsv"):
        frame.T.rename_axis("gene").to_csv(form, sep="\t")
    else:
        rows = [(c, 0, x, name, "g", "-") for name, (c, x) in genes.starts.items()]
        about = pd.DataFrame(
            rows, [*genes.starts], ["#Chr", "start", "end", "pid", "gid", "strand"]
        )
        text = about.join(frame.T).to_csv(sep="\t", index=False, na_rep="NA")
        Path(form).write_bytes(gzip.compress(text.encode()))
    if "bed" not in form:
        options += "--positions", genes.folder / "e.bed"
    assert run(form, *options).status == 0
    assert Path("o.cis.tsv").read_bytes() == genes.study.traits_tsv()


def test_traits_that_cannot_be_tested_keep_their_rows(genes, caplog):
    noise, age = genes.values["gene2"], genes.data.given.to_numpy()[:, 0]
    y = {"good": noise, "flat": np.ones(N), "far": noise, "lost": noise, "age": age}
    y |= {"few": np.where(np.arange(N) < 3, noise, np.nan), "text": ["a", "b"] * (N // 2)}
    starts = pd.DataFrame({"chr": "1", "pos": 5}, [*y]).drop("lost")
    starts.loc["far", "chr"] = "KI270728.1"
    found = rs.cis(genes.data, y, starts, covariates=genes.data.given).traits
    assert (found["n_variants"] > 0).tolist() == found["q_value"].notna().tolist() == [1] + [0] * 6
    for text in ("(flat), where the value is constant", "(far), where no variant", "(lost), where"):
        assert text in caplog.text
    assert "(age), where the covariates determine" in caplog.text


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (None, "doesn't say where its traits lie"),
        ("id,chr,pos\nother,1,5", "names none of the traits, such as gene0"),
        ("id,chr,length\ngene0,1,5", "needs columns named chromosome and position"),
        ("id,chr,pos\ngene0,1,1.5Mb", "the position of 'gene0' is '1.5Mb'"),
        ("id,chr,pos\ngene0,1,5\ngene0,1,6", "two positions"),
        ("id,chr,pos\ngene0,NC_1,5", "no variant lies within 400,000 base pairs"),
    ],
)
def test_bad_positions(genes, run, positions, message):
    simulate.write_table("e.txt", genes.values)
    Path("p.csv").write_text(positions or "")
    done = run("e.txt", *["--positions", "p.csv"] * bool(positions))
    assert (done.status, message in done.err) == (2, True)


def test_bad_arguments(genes):
    for call, message in [
        (lambda: rs.cis(genes.data, window=-1), "window"),
        (lambda: rs.cis(genes.calls), "give the traits as y"),
        (lambda: rs.cis(genes.calls, genes.values, genes.starts), "where its variants lie"),
        (lambda: rs.cis(genes.data, genes.values, [1, 2]), "positions must be"),
        (lambda: rs.cis(genes.data, {"gene0": [1.0, 2.0]}, genes.starts), "lengths must be equal"),
        (lambda: rs.cis(genes.data, mac=1000), "passes the filters"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            call()


def stored_study(**options):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.4, (200, 20))
    places = {"chromosomes": [1] * 20, "variant_positions": 1000 * np.arange(1, 21)}
    return rs.cis(x, {"a": x[:, 3] + rng.integers(5, size=200)}, {"a": (1, 1)}, **places, **options)


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_formats(tmp_path, caplog, version):
    (path := tmp_path / "ckpt").write_bytes((DATA / f"cis_format_{version}.ckpt").read_bytes())
    resumed = stored_study(checkpoint=path)
    assert "resuming after 20 variants" in caplog.text
    stored = pd.read_parquet(DATA / "cis_format_1.parquet")
    for study in (resumed, stored_study()):
        pd.testing.assert_frame_equal(study.tests[stored.columns], stored, rtol=1e-6)


@pytest.mark.parametrize(
    "text", ["650000", "650,000", "650.000", "650\xa0000", "6.5e5", "650000.0"]
)
def test_positions_as_people_write_them(text):
    assert starts_of({"a": (1, text)}, ["a"])["a"].position == 650_000
