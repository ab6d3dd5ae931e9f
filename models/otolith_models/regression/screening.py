"""Which inputs go with the number, by correlation."""

import numpy as np

from otolith_dsp.arrays import Floats

# A correlation is taken for real beyond this many of its standard errors.
_STANDARD_ERRORS = 2.0
# The short list takes the best of many, so chance alone reaches further.
_STRICT_STANDARD_ERRORS = 3.0
_MOST_LEADERS = 8
# With less of its variance left than this, an input only repeats the chosen ones.
_LEAST_NEW_SHARE = 1e-4


def correlations(inputs: Floats, target: Floats) -> Floats:
    """Pearson's r for each column. A constant has 0."""
    return np.asarray(_unit(inputs).T @ _unit(target))


def screen(inputs: Floats, target: Floats) -> tuple[list[int], list[int]]:
    """A short list and a long list of columns.

    The short one grows by the input that correlates best with what those before it leave
    unexplained. The long one adds all that correlate with the target, or with what was left at
    any step: two bands may each say nothing of range, while their difference does.
    """
    rest, left = _unit(inputs), _unit(target)
    leaders: list[int] = []
    passed = np.zeros(inputs.shape[1], bool)
    while len(leaders) < _MOST_LEADERS and (free := len(target) - len(leaders) - 3) > 0:
        is_new = np.sum(rest**2, axis=0) > _LEAST_NEW_SHARE
        strengths = np.abs(correlations(rest, left)) * is_new
        errors = np.arctanh(np.minimum(strengths, 1 - 1e-12)) * np.sqrt(free)
        best = int(errors.argmax())
        if leaders and errors[best] < _STRICT_STANDARD_ERRORS:
            break
        passed |= errors > _STANDARD_ERRORS
        leaders.append(best)
        along = _unit(rest[:, best])
        rest, left = rest - np.outer(along, along @ rest), left - along * (along @ left)
    return leaders, [*leaders, *(int(at) for at in np.flatnonzero(passed) if at not in leaders)]


def _unit(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9))
