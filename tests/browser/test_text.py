"""The page's pure functions, run in the browser and checked by Python."""

import itertools
import math

import numpy as np
import pytest

from tensorboard_plugin_tensorview.core.tensor import ArrayTensor


@pytest.fixture
def call(shared_tab, samples):
    def call(module, function, calls):
        if not shared_tab.page.url.startswith(samples.url):
            shared_tab.goto(f"{samples.url}/#tensorview")
        return shared_tab.page.evaluate(
            "async ([url, name, calls]) => { const m = await import(url); return calls.map(c => m[name](...c)) }",
            [f"{samples.url}/data/plugin/tensorview/static/{module}", function, calls],
        )

    return call


def test_every_span_is_written_as_the_slice_that_gives_it_back(call):
    length = 6
    ends = [None, *range(-length - 1, length + 2)]
    spans = {range(length)[slice(*parts)] for parts in itertools.product(ends, ends, [1, 2, 5, 7, -1, -2, -7])}
    picks = [{"start": span.start, "step": span.step, "count": len(span)} for span in spans]
    tensor = ArrayTensor(np.arange(length))
    for shape in ([length], []):
        texts = call("axes.js", "slicingText", [[[pick], shape] for pick in picks])
        assert [tensor.read(tensor.select(text)).tolist() for text in texts] == [list(span) for span in spans]


def test_a_number_reads_back_exactly_or_looks_rounded(call):
    random = np.random.default_rng(0)
    numbers = [*(random.normal(size=300) * 10.0 ** random.integers(-30, 30, 300)).tolist(), 5e-324, 999.96, 1234.5]
    assert [float(text) for text in call("format.js", "formatNumber", [[x] for x in numbers])] == numbers
    for number, text in zip(numbers, call("format.js", "formatNumber", [[x, 4] for x in numbers]), strict=True):
        assert math.isclose(float(text), number, rel_tol=5e-4)
        assert float(text) == number or "." in text
