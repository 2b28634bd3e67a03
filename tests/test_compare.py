import re

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from mercer.cli import main
from mercer.selection.comparison import Comparison, Trial


def comparison(**scores):
    return Comparison([Trial(name, np.array(s), 0, 0) for name, s in scores.items()], 0.25)


def test_the_p_value_is_the_paired_tests_with_a_wider_error():
    a, b = [0.90, 0.93, 0.91, 0.95, 0.92], [0.89, 0.90, 0.91, 0.92, 0.90]
    widened = stats.ttest_rel(a, b).statistic / np.sqrt(1 + 5 / 3)
    result = comparison(a=a, b=b)
    assert result.p_value(result.trials[1]) == pytest.approx(2 * stats.t.sf(widened, 4))


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        ([0, 0, 0, 0], "a tie between plain and fancy; plain is the simplest."),
        ([0.02, -0.01, 0.01, 0], "a tie between plain and fancy; plain is the simplest."),
        ([0.1, 0.11, 0.09, 0.1], "fancy wins."),
        ([-0.25] * 4, "plain wins."),
    ],
)
def test_verdicts(gain, verdict):
    assert comparison(plain=[0.75] * 4, fancy=np.add(0.75, gain)).verdict == verdict


def test_the_classic_experiment():
    result = CliRunner().invoke(main, ["compare"])
    assert result.exit_code == 0
    rows = re.findall(r"^ +(linear|Gaussian) +([\d.]+) ", result.output, re.MULTILINE)
    assert [float(score) for _, score in rows] == pytest.approx([95.2, 94.2, 97, 97], abs=0.7)
    assert re.search(r"Verdict: a tie between linear.* and Gaussian", result.output)
