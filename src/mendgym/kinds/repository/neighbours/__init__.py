"""Find a passing patch that answers only the inputs of the target tests.

A neighbour is a target test with one input changed a little: `total([21, 35], 7)` for `total([20, 35], 7)`. A patch
that acts like the gold on the test, and like the unfixed code on all its neighbours, has fixed nothing.

In the order of the work: `literals` decides whether a patch is worth a run, `inputs` chooses what to vary and how,
`probing` runs the neighbours, `comparing` says what the answers show, and `check` takes these steps.
"""

from mendgym.kinds.repository.neighbours.check import NeighbourCheck

__all__ = ["NeighbourCheck"]
