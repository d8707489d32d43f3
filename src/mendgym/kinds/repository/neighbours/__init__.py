"""Find a passing patch that answers only the inputs of the target tests.

A neighbour is a target test with one input changed a little: `total([21, 35], 7)` for `total([20, 35], 7)`. A patch
that acts like the gold on the test, and like the unfixed code on all its neighbours, has fixed nothing.

`check` decides from a patch's `literals` whether it is worth a run, and `examining` takes the steps: `inputs` chooses
what to vary and how, `probing` runs the neighbours, and `comparing` says what their answers show. For inputs
with no neighbours, `gates` finds the patch's conditions on listed data, and `opening` tries the tests without them.
"""

from mendgym.kinds.repository.neighbours.check import NeighbourCheck

__all__ = ["NeighbourCheck"]
