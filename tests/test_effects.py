"""Marginal effects, against differences of predictions from formulaic's own model matrix."""

import formulaic
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from survey import LINKS, dense, jacobian, probabilities, survey

import gdlogit

DATA = survey()
CHANGES = {"g[b]": ("g", "a", "b"), "g[c]": ("g", "a", "c"), "flag": ("flag", 0.0, 1.0)}
CHANGES |= {"k[2]": ("k", 1, 2), "k[3]": ("k", 1, 3)}
FORMULAS = {
    "age + I(age**2) + x": ["age", "x"],
    "x * g + flag": ["x", "g[b]", "g[c]", "flag"],
    "log(age) * x + C(k)": ["age", "x", "k[2]", "k[3]"],
    "bs(age, df=4, extrapolation='extend') + poly(x, 2)": ["age", "x"],
    "cr(age, df=4, constraints='center') + scale(x):flag": ["age", "x", "flag"],
    "0 + C(g, contr.sum) + x": ["g[b]", "g[c]", "x"],
}


@pytest.mark.parametrize(("link", "y"), [*((k, "y") for k in LINKS), ("logit", "m")])
@pytest.mark.parametrize("terms", FORMULAS)
def test_effects(link, y, terms):
    result = gdlogit.fit_formula(f"{y} ~ {terms}", DATA, link=link, sampling_weights="s")
    inference, data = result.inference(), DATA.astype({"flag": float})
    matrix, effects = formulaic.model_matrix(terms, data), inference.marginal_effects()
    # The same model in formulaic's basis, whatever the order of its columns.
    scores = result.decision_function(DATA).reshape(400, -1)[:, -1 if y == "y" else 1 :]
    params = np.linalg.lstsq(matrix, scores, rcond=None)[0].T
    peer = gdlogit.fit(
        np.asarray(matrix), DATA[y], link=link, sampling_weights=DATA.s, intercept=False
    ).inference()
    assert effects.terms == FORMULAS[terms]
    for j, term in enumerate(effects.terms):
        name, *ends = CHANGES.get(term) or (term, data[term] - 1e-4, data[term] + 1e-4)
        sides = [
            np.asarray(matrix.model_spec.get_model_matrix(data.assign(**{name: v}))) for v in ends
        ]
        width = 1 if term in CHANGES else 2e-4

        def effect(params, sides=sides, width=width):
            low, high = (probabilities(side, params, link) for side in sides)
            return np.average(high - low, 0, DATA.s)[int(y == "y") :] / width

        J = jacobian(effect, params, 1e-3 * peer.se)
        se = np.sqrt((J @ peer.cov @ J.T).diagonal())
        assert_allclose(effects.se[..., j], se, rtol=1e-4)
        assert_allclose(effects.z[..., j], effect(params) / se, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "link", "y"), [(sm.Probit, "probit", "y"), (sm.MNLogit, "logit", "m")]
)
def test_arrays_against_statsmodels(model, link, y):
    peer = model(DATA[y].to_numpy(), dense(DATA)).fit(disp=0).get_margeff()
    result = gdlogit.fit(dense(DATA)[:, 1:], DATA[y], link=link)
    ours = result.inference(information="observed").marginal_effects()
    assert_allclose(ours.effect, peer.margeff.T, rtol=1e-4)
    assert_allclose(ours.se, peer.margeff_se.T, rtol=1e-4)


def test_calendar_years():
    data = DATA.assign(year=np.round(DATA.age) + 1950, t=np.round(DATA.age) - 45)
    raw, tame = (
        gdlogit.fit_formula(f"y ~ {v} + I({v}**2) + I({v}**3) + g", data)
        .inference()
        .marginal_effects()
        for v in ("year", "t")
    )
    assert_allclose(raw.se, tame.se, rtol=1e-4)
    assert_allclose(raw.z, tame.z, atol=1e-4)


@pytest.mark.parametrize("term", ["I(age > 40)", "I(age // 10)", "I(site // 10)", "sqrt(w)"])
def test_a_step_has_no_derivative(term):
    effects = gdlogit.fit_formula(f"y ~ {term} + x", DATA).inference().marginal_effects()
    assert np.isnan(effects.effect).tolist() == [True, False]


def test_only_the_separated_level_lacks_an_error():
    with pytest.warns(gdlogit.SeparationWarning):
        result = gdlogit.fit_formula("y ~ x + g", DATA.assign(y=DATA.y * (DATA.g != "c")))
    assert np.isnan(result.inference().marginal_effects().se).tolist() == [False, False, True]


def test_an_aliased_level_lacks_an_error():
    with pytest.warns(gdlogit.CollinearityWarning):
        result = gdlogit.fit_formula("y ~ x + g + c", DATA.assign(c=DATA.g == "c"))
    effects = result.inference().marginal_effects()
    assert np.isnan(effects.effect).tolist() == [False, False, False, True]
