"""The generator's reward and the curriculum."""

from collections import Counter

import pytest

from mendgym import DataError, Task
from mendgym.drift import Curriculum, Invalid, generator_rewards

MALFORMED, HARMLESS = Invalid("malformed", ""), Invalid("does_not_break", "")


def made(proposal, plausibility=1.0):
    return Task(id="t", gold="", extra={"proposal": proposal, "plausibility": plausibility})


def test_the_reward_peaks_where_repairs_sometimes_succeed():
    never, rarely, half, always = generator_rewards([made(name) for name in "abcd"], [0, 0.25, 0.5, 1])
    assert never == always < rarely < half == 1


def test_repeats_and_implausible_proposals_earn_less_but_more_than_invalid_ones():
    results = [made("a"), made("b"), made("b"), made("c", 0), made("d"), made("e", 0), HARMLESS, MALFORMED, made("f")]
    rewards = generator_rewards(results, [0.5] * 5 + [0, None, None, None], recent=[made("d")] * 3 + [made("e")] * 999)
    assert rewards == [1, 0.5, 0.5, 0.5, 0.25, 0.00005, -0.5, -1, None]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("ssr", [-0.8, 0.55, -0.8, -1, -1]),
        ("absolute-zero", [0, 0.75, 0, -0.5, -1]),
        ("r-zero", [-0.2, 0.05, -0.2, -1, -1]),
        ("verifiers", [0, 0.75, 0, -1, -1]),
    ],
)
def test_published_formulas(formula, expected):
    assert (
        generator_rewards([*map(made, "abc"), HARMLESS, MALFORMED], [0, 0.25, 1, None, None], formula=formula)
        == expected
    )


def test_the_curriculum_favours_the_frontier_and_starves_nothing():
    curriculum = Curriculum()
    for category in curriculum.solve_rates():
        curriculum.record(category, 0.5 if category == "api_drift" else 1)
    draws = [curriculum.next_category() for _ in range(2_000)]
    assert Counter(draws)["api_drift"] > 1_000
    assert all(len(set(draws[at : at + 20])) == 5 for at in range(1_980))


def test_the_curriculum_forgets_old_results_and_resumes_exactly(tmp_path):
    curriculum = Curriculum(["a", "b"], seed=3)
    for rate in [0] * 50 + [1] * 32:
        curriculum.record("a", rate)
        curriculum.next_category()
    curriculum.save(tmp_path / "c.json")
    loaded = Curriculum.load(tmp_path / "c.json")
    assert loaded.solve_rates() == {"a": 1, "b": None}
    assert [loaded.next_category() for _ in range(50)] == [curriculum.next_category() for _ in range(50)]
    (tmp_path / "c.json").write_text("{}")
    with pytest.raises(DataError, match=r"c\.json"):
        Curriculum.load(tmp_path / "c.json")
