"""Files that are damaged, too large or too new; formulas that may not be stored; pickles."""

import datetime
import json
import os
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy import log1p  # noqa: F401 (a formula calls it)
from scipy import special
from store_support import DATA, FIXTURES, fitted

import ordreg
from ordreg.store import files, values

GOOD = (FIXTURES / "cumulative.json").read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def edited(path, change, kind="cumulative"):
    """A fixture after a change to its record, with the checksum to match."""
    whole = json.loads((FIXTURES / f"{kind}.json").read_text())
    change(whole["fit"])
    path.write_text(json.dumps(whole | {"sha256": files.checksum(whole["fit"])}))
    return path


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "damaged"),
        (GOOD[:-200], "damaged: it is not complete JSON"),
        (b"\xff\xfe\x00" * 9, "damaged"),
        (b"[" * 200_000, "damaged"),
        (GOOD.replace(b'"llf":-', b'"llf":-1'), "does not match its checksum"),
        (GOOD.replace(b'"version":1', b'"version":"1"'), "no valid version"),
        (GOOD.replace(b'"version":1', b'"version":2'), "newer ordreg.*Upgrade"),
        (b'{"a": 1}', "not a fit that ordreg saved"),
        (b"[1]", "not a fit that ordreg saved"),
        (pickle.dumps({}), "is a pickle"),
    ],
    ids=range(10),
)
def test_bad_files_are_named_as_such(path, content, words):
    path.write_bytes(content)
    with pytest.raises(ordreg.OrdregError, match=words):
        ordreg.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda fit: fit.pop("covariance"),
        lambda fit: fit.update(kind="os.system"),
        lambda fit: fit.update(predictors=None),
        lambda fit: fit["model"].update(link="other"),
        lambda fit: fit["response"]["levels"].pop(),
        lambda fit: fit["parameters"]["values"].update(shape=[2], values=[1, 2]),
        lambda fit: fit["covariance"]["root"].update(shape=[10**9, 10**9]),
        lambda fit: fit["covariance"]["root"].update(of="object"),
        lambda fit: fit["covariance"]["root"].update({"$": "pickle"}),
    ],
)
def test_records_that_break_the_format_are_damaged(path, change):
    with pytest.raises(ordreg.OrdregError, match="damaged: it does not follow the format"):
        ordreg.load(edited(path, change))


def test_a_model_that_only_a_later_release_has_is_not_called_damage(path):
    whole = json.loads(edited(path, lambda fit: fit["model"].update(link="later")).read_text())
    path.write_text(json.dumps(whole | {"written_by": "100.0.0"}))
    with pytest.raises(ordreg.OrdregError, match=r"newer ordreg \(100.0.0\).*'later'.*Upgrade"):
        ordreg.load(path)


def test_a_data_file_is_not_taken_for_a_fit(path):
    path.write_text("y,x\n1,2\n")
    with pytest.raises(ordreg.OrdregError, match="not a fit that ordreg saved"):
        ordreg.load(path)


def test_a_file_may_be_reformatted_and_have_further_keys(path):
    whole = json.loads(edited(path, lambda fit: fit.update(later="ignored")).read_text())
    path.write_text(json.dumps(whole, indent=2, sort_keys=True), newline="\r\n")
    assert str(ordreg.load(path)) == str(ordreg.load(FIXTURES / "cumulative.json"))


def test_size_limits(path, monkeypatch):
    with open(path, "wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(ordreg.OrdregError, match="too large to be a saved fit"):
        ordreg.load(path)
    for module, limit in ((files, "MAX_BYTES"), (values, "MAX_NUMBERS")):
        monkeypatch.setattr(module, limit, 10)
        with pytest.raises(ordreg.OrdregError, match="too large to save"):
            fitted("cumulative").save(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path.write_bytes(GOOD)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fitted("firth").save(path)
    assert path.read_bytes() == GOOD and list(path.parent.iterdir()) == [path]


def test_wrong_arguments(path):
    fit = fitted("cumulative")
    for call, words in [
        (lambda: fit.save(path / "fit.json"), "folder that exists"),
        (lambda: fit.save(path.parent), "folder that exists"),
        (lambda: fit.save(None), "file's path"),
        (lambda: fit.save(path, random_effects=True), "random terms"),
        (lambda: fitted("twin").identify().save(path), "Save that fit"),
        (lambda: ordreg.load(path, [len]), "dict of functions"),
    ]:
        with pytest.raises(ordreg.OrdregError, match=words):
            call()
    with pytest.raises(FileNotFoundError):
        ordreg.load(path)


@pytest.mark.parametrize(
    "code",
    [
        "I(open('ran', 'w') and x)",
        "I(x + open('ran', 'w').write(''))",
        "I(x + __import__('os').mkdir('ran'))",
        "I(x + eval('1'))",
        "x.map(eval)",
        "x.to_csv('ran')",
        "x.abs().to_csv('ran')",
        "np.save('ran', x)",
        "np.log.__call__(x)",
        "pd.io.common.os.mkdir('ran', x)",
        "I(x.__class__)",
        "I(x.values)",
        "I(x[0])",
        "I([a for a in x])",
        "I((lambda: x)())",
        "I(f'{x}')",
        "I(y := x)",
        "I(*x)",
        "I(**x)",
        "scale(x, _context=1)",
        "_state_of(x)",
        "I(x + 9**9**9)",
        "I(x + (1 << 99999999999))",
        "x.isin([0] * 10**10)",
        "x.isin(str(1) * 10**10)",
    ],
)
def test_code_in_a_file_is_refused(path, code, monkeypatch):
    def plant(fit):
        own = {"variables": ["x"], "constants": {}, "aliases": {}, "functions": []}
        fit["predictors"]["location"]["factors"][0].update(code=code, **own)

    monkeypatch.chdir(path.parent)
    with pytest.raises(ordreg.OrdregError, match="A saved formula cannot hold"):
        ordreg.load(edited(path, plant))
    assert list(path.parent.iterdir()) == [path]


def test_a_file_cannot_name_its_own_functions(path):
    def plant(**names):
        own = {"variables": ["x"], "constants": {}, "aliases": {}, "functions": []} | names
        factor = {"code": "eval(x)", **own}
        return edited(path, lambda fit: fit["predictors"]["location"]["factors"][0].update(factor))

    with pytest.raises(ordreg.OrdregError, match="If you know and trust"):
        ordreg.load(plant(functions=["eval"]))
    with pytest.raises(ordreg.OrdregError, match="damaged"):
        ordreg.load(plant(aliases={"eval": "eval"}))


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("I([pd.io.common.os.mkdir('ran'), pd, x])", {"aliases": {"pd": "bs"}}),
        ("I([pd, pd.io.common.os.mkdir('ran'), x])", {"aliases": {"pd": "bs"}}),
        ("I(x + C.member)", {}),
    ],
)
def test_a_file_cannot_reach_a_module_by_giving_its_name_two_meanings(path, code, names):
    constants = {"pd.io.common.os.mkdir": 1, "C.member": 1}
    factor = {"code": code, "variables": ["x"], "constants": constants, "aliases": {}} | names
    factor["functions"] = []
    with pytest.raises(ordreg.OrdregError, match=r"cannot hold pd|another meaning"):
        ordreg.load(
            edited(path, lambda fit: fit["predictors"]["location"]["factors"][0].update(factor))
        )


@pytest.mark.parametrize("term", ["I(x - x.mean())", "np.cumsum(x)", "I([a for a in x])"])
def test_save_refuses_a_formula_that_load_would(path, term):
    with pytest.raises(ordreg.OrdregError, match="A saved formula cannot hold"):
        ordreg.fit(f"y ~ {term}", DATA).save(path)
    assert not path.exists()


def test_own_functions_are_taken_only_from_the_argument(path):
    def bend(x):
        return x**3

    limit = 0.5
    fit = ordreg.fit("y ~ bend(x) + special.expit(v) + log1p(w) + I(x > limit) + abs(r0 - 1)", DATA)
    fit.save(path)
    limit = 9  # noqa: F841
    with pytest.raises(ordreg.OrdregError, match=r"functions=\{'bend': bend\}"):
        ordreg.load(path)
    with pytest.raises(ordreg.OrdregError, match=r"bend\(x\) gives other values"):
        ordreg.load(path, {"bend": np.square, "special.expit": special.expit})
    loaded = ordreg.load(path, {"bend": bend, "special.expit": special.expit})
    pd.testing.assert_frame_equal(loaded.predict(DATA), fit.predict(DATA), check_exact=True)


def test_a_term_that_depends_on_other_rows_still_refuses_new_ones(path):
    ordreg.fit("y ~ pd.cut(x, 3)", DATA).save(path)
    with pytest.raises(ordreg.DataError, match="depends on the other rows"):
        ordreg.load(path).predict(DATA)


@pytest.mark.parametrize(
    "label",
    [
        *(None, True, 1, 1.0, -0.0, float("inf"), 2**70, "é\ud800", ("a", 1), Decimal("1.10")),
        *(pd.Interval(0.5, np.inf, "left"), pd.Timestamp("2020-01-01 03:00:00.000000001")),
        *(datetime.date(2020, 1, 2), datetime.time(3), pd.Timedelta(hours=36), pd.Period("2020Q2")),
    ],
    ids=ascii,
)
def test_labels_keep_their_types(label):
    found = values.decode(json.loads(json.dumps(values.encode(label), allow_nan=False)))
    assert repr(found) == repr(label)


@pytest.mark.parametrize("kind", ["cumulative", "polychoric", "pooled"])
def test_a_pickle_from_another_version_says_so(kind, monkeypatch):
    content, version = pickle.dumps(fitted(kind)), ordreg.__version__
    assert str(pickle.loads(content)) == str(fitted(kind))
    monkeypatch.setattr(ordreg, "__version__", "99.0")
    with pytest.warns(ordreg.OrdregWarning, match=f"ordreg {version}, and this is ordreg 99.0"):
        pickle.loads(content)


def test_it_says_so_even_if_its_classes_have_moved(monkeypatch):
    content = pickle.dumps(fitted("cumulative")).replace(b"results.ordinal", b"results.removed")
    monkeypatch.setattr(ordreg, "__version__", "99.0")
    with pytest.warns(ordreg.OrdregWarning, match="made by"), pytest.raises(ImportError):
        pickle.loads(content)
