"""Grade on other machines.

`client.py` has the `Grading` that callers hold. It sends each whole call to a `Node` (`node.py`), which has local
graders. A call is JSON (`wire.py`), carried by `over_http.py` to `mendgym serve` or by `over_ray.py` to an actor.

A task names things on the caller's machine. `departures.py` describes them, and packs whichever a node lacks.
`arrivals.py` puts the node's own copies in their place. A server first checks them at its `door.py`.
"""
