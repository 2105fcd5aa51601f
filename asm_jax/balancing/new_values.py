"""An attribute value without any labels. If its rows lean towards one class, is that their mix, or just their looks?

No label can say. But how far they lie from every class in the features that decide the class shows how far their
looks could have moved them. The further, the more of the lean is put down to looks.
"""

import numpy as np
from jaxtyping import Float

USUAL_LEAN = 0.07
"""Half of the lean is taken off if looks could cause one of this size, where a class lies at one."""


def share_due_to_looks(
    lean: Float[np.ndarray, " features"],
    means: Float[np.ndarray, "classes features"],
    directions: Float[np.ndarray, "classes features"],
) -> float:
    """``lean`` is the value's mean less the labelled set's, and ``directions`` are the classes' discriminants.

    >>> means = np.array([[-1.0, -1.0, 0.0], [1.0, 1.0, 0.0]])
    >>> [round(share_due_to_looks(np.array(lean), means, means), 1) for lean in ([1, 1, 9], [2, 0, 0])]
    [0.0, 1.0]
    """
    means, directions = (values - values.mean(0, keepdims=True) for values in (means, directions))
    looks = lean - np.linalg.lstsq(directions @ means.T, directions @ lean, rcond=1e-4)[0] @ means
    variance = (directions**2 @ looks**2).mean()  # of a class's score, if each feature had moved either way
    return float(variance / (variance + (USUAL_LEAN * (directions * means).sum(1).mean()) ** 2 + 1e-30))
