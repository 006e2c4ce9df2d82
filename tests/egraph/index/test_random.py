"""Random expressions under random assumptions keep the values that Python and NumPy give them."""

import itertools

import numpy as np
import pytest
from support.index_cases import Cases, disagreement

import eqsat


@pytest.mark.parametrize("block", range(4))
def test_results_agree_with_python_and_never_cost_more(block):
    simplified = 0
    for seed in range(100 * block, 100 * block + 100):
        cases = Cases(seed)
        bounds, facts, points = cases.context()
        texts = [cases.text(cases.pick("IIB"), cases.pick([1, 2, 3])) for _ in range(1 + seed % 2)]
        report = eqsat.explain(texts, vars=bounds, assume=facts)
        for text, result in zip(texts, report.result, strict=True):
            point = disagreement(text, result, points)
            assert point is None, f"{text} => {result} with {bounds}, {facts}, at {point}"
        assert report.cost_after <= report.cost_before
        simplified += report.cost_after < report.cost_before
    assert simplified > 70


WRAPPING_FORMS = [
    *("I + I", "I - I", "I * L", "I * V", "-I", "I // L", "I % L", "I // V", "I % V", "abs(I)"),
    *(
        "min(I, I)",
        "max(I, V + L)",
        "where(I < I, I, I)",
        "where(I1 + L > I1, I, V)",
        "I & L",
        "~I",
    ),
    *("I1 // L1 * L1 + I1 % L1", "(V * L1 + V) // L1", "I * L1 % L1", "I >> L", "I << L", "I ^ V"),
]


class WrappingCases(Cases):
    def text(self, sort, depth):
        if sort == "L":
            return str(self.pick([0, 1, 2, 3, 4, 8, 16, 100]))
        if sort == "V" or depth <= 0:
            return self.pick("xy")
        return self.filled(self.pick(WRAPPING_FORMS), depth)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_wrapping_integers_agree_with_numpy_at_every_value(dtype):
    limits = np.iinfo(dtype)
    ranges = [(limits.min, limits.max), (0, 3), (1, 20), (100, limits.max)]
    functions = {"min": np.minimum, "max": np.maximum, "where": np.where, "abs": np.abs}
    functions[dtype] = np.dtype(dtype).type
    for seed, ends in zip(range(128), itertools.cycle(itertools.product(ranges, ranges))):
        text = WrappingCases(seed).text("I", 1 + seed % 3)
        result = eqsat.simplify(text, vars={"x": f"{dtype}{ends[0]}", "y": f"{dtype}{ends[1]}"})
        x, y = np.meshgrid(*[np.arange(low, high + 1).astype(dtype) for low, high in ends])
        with np.errstate(all="ignore"):
            want, got = (eval(str(side), functions, {"x": x, "y": y}) for side in (text, result))
        assert result.dtype == dtype
        assert np.all(want == got), f"{text} => {result} within {ends}"
