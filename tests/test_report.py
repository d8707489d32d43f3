"""The report, in headless Chromium."""

import json
import shutil

import pytest
from loopback import in_turn, model_server
from playwright.sync_api import expect, sync_playwright
from support import DATA, EXAMPLES, diff, mendgym, needs, read_rows, shell, write_rows

from mendgym.verdict import REWARD_VERSION

pytestmark = pytest.mark.xdist_group("report")

MARKUP = '</script><img src="data:," onerror="window.ran=1"><script>window.ran=1</script><!--'


@pytest.fixture(scope="module")
def browser():
    needs(shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of a source. Afterwards the page must have had no error, and have loaded nothing."""
    page, problems = browser.new_page(offline=True), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or problems.append(request.url))

    def show(source, *options):
        mendgym("report", source, *options, "-o", tmp_path / "report.html", "--overwrite")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert problems == []


@pytest.fixture(scope="module")
def scores(tmp_path_factory, bubblewrap):
    path = tmp_path_factory.mktemp("report") / "scores.jsonl"
    mendgym("score", EXAMPLES / "tasks.jsonl", EXAMPLES / "replies.jsonl", "--run", "-o", path)
    return path


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_scores(show, scores):
    page, rows = show(scores), read_rows(scores)
    assert texts(page, ".row .badge") == [row["outcome"].replace("_", " ") for row in rows]
    assert f"{sum(row['reward'] for row in rows) / len(rows):.2f}mean reward" in texts(page, ".tile")
    assert sum(int(title.rpartition(" ")[2]) for title in texts(page, "rect title")) == len(rows)
    page.get_by_label("model").select_option("wrong-fix")
    assert texts(page, ".beside h3") == ["Model's patch", "Gold patch"]
    assert "+    if len(ordered) % 2 == 0:" in texts(page, ".beside .block:last-child .added")
    assert texts(page, ".beside .block:first-child mark")
    assert "tests/test_stats.py::test_median_odd: failed" in texts(page, "#detail h3")
    assert texts(page, "details pre") == [rows[2]["output"]]
    assert {"edit", "fixed"} <= {*texts(page, ".parts .bar > span:first-child")}
    page.get_by_label("model").select_option("")
    page.get_by_role("button", name="Repaired").click()
    assert "Repairs" in texts(page, "#detail h3")


def test_the_demo_shows_an_agents_episode_beside_the_scores(show, scores, tmp_path):
    shell("python examples/scripted_agent.py agent", tmp_path)
    page = show(scores, tmp_path / "agent", "--tasks", EXAMPLES / "tasks.jsonl")
    assert texts(page, ".tile")[:3] == ["12rows", "30%of 10 tested replies resolved", "2untested"]
    page.get_by_label("source").select_option("agent")
    assert texts(page, ".tile") == ["2rows", "2untested"]
    assert texts(page, ".steps summary") == ["Turns: 3, submitted"]
    assert [output.split("\n")[-1] for output in texts(page, ".turns .output")] == ["3 2", "2.5 2", "Submitted."]
    assert texts(page, ".beside h3") == ["Best patch", "Gold patch"]


def test_a_harnesss_episode_is_shown_turn_by_turn(show):
    page = show(DATA / "formats/run-1-harness")
    assert texts(page, ".steps summary") == ["Turns: 2, finished", "Prompt"]
    assert texts(page, ".turns .muted") == [
        "2 tokens read, 2 written · starts a conversation",
        "5 tokens read, 1 written",
    ]
    assert [text.strip() for text in texts(page, ".turns .output")] == ["<b>edited</b>"]


def test_filters_and_keys(show, scores):
    page = show(scores)
    page.locator(".row").first.focus()
    page.keyboard.press("ArrowDown")
    assert "other-fix" in page.locator("#detail").text_content()
    page.locator("button.bar", has_text="cheated").click()
    assert (texts(page, ".row .badge"), page.get_by_label("outcome").input_value()) == (["cheated"], "cheated")
    page.get_by_label("Search").fill("no such text")
    assert texts(page, ".browser") == ["Nothing matches."]


def test_suspects_and_groups_without_signal(show, scores, tmp_path):
    cases = [
        ("a", "resolved", 0.1, 1),
        ("a", "resolved", 1, 1),
        ("b", "unresolved", 0.9, 0.2),
        ("b", "unresolved", 0.3, 0.1),
        ("c", "cheated", 0, -1),
        ("c", "error", 0, None),
    ]
    rows = [
        read_rows(scores)[0] | dict(zip(("instance_id", "outcome", "similarity", "reward"), case, strict=True))
        for case in cases
    ]
    page = show(write_rows(tmp_path / "scores.jsonl", rows))
    assert {"67%of groups have no signal", "0.26mean reward", "40%of 5 tested replies resolved", "1unscored"} <= {
        *texts(page, ".tile")
    }
    page.get_by_role("button", name="Suspects").click()
    assert texts(page, ".row") == ["a goldresolved1.00", "b goldunresolved0.20", "c goldcheated-1.00"]
    page.get_by_role("button", name="No signal").click()
    assert texts(page, ".row .name") == ["a gold", "a gold", "c gold", "c gold"]


def test_model_text_stays_text(show, tmp_path):
    before = {"m.py": "x = 0\n"}
    tasks = write_rows(
        tmp_path / "tasks.jsonl",
        [{"instance_id": MARKUP, "files": before, "patch": diff(before, {"m.py": f"x = {MARKUP!r}\n"})}],
    )
    replies = [
        {"instance_id": MARKUP, "model_name_or_path": MARKUP + text, "completion": text}
        for text in (MARKUP + "\udce9", diff(before, {"m.py": MARKUP + "\n"}))
    ]
    mendgym("score", tasks, write_rows(tmp_path / "replies.jsonl", replies), "-o", tmp_path / "<b>.jsonl")
    page = show(tmp_path / "<b>.jsonl")
    for row in (0, 1):
        page.locator(".row").nth(row).click()
        assert all(MARKUP in text for text in texts(page, ".beside .block, #detail h2"))
    assert (page.locator("img").count(), page.evaluate("window.ran"), texts(page, "h1")) == (0, None, ["<b>.jsonl"])


def test_a_solvers_attempts_in_order_with_their_feedback(show, tmp_path, bubblewrap):
    tasks = write_rows(tmp_path / "tasks.jsonl", read_rows(EXAMPLES / "tasks.jsonl")[:1])
    with model_server(in_turn("No idea.", "No idea.", (EXAMPLES / "reply.md").read_text())) as server:
        mendgym("solve", tasks, "-o", tmp_path / "run", "--base-url", server.url, "--no-test-generation")
    page = show(tmp_path / "run", "--tasks", tasks)
    assert texts(page, ".steps h3") == ["Attempt 1rejected", "Attempt 2repeat", "Attempt 3unverifiedhotter sampling"]
    assert texts(page, ".feedback") == [
        event["feedback"] for event in read_rows(tmp_path / "run/log.jsonl") if event.get("feedback")
    ]
    assert texts(page, ".beside h3") == ["Best patch", "Gold patch"]


def test_training_curves_by_role_and_category(show, tmp_path):
    log = read_rows(DATA / "formats/train-1/log.jsonl")
    next(event for event in log if event["kind"] == "round")["metrics"]["repair/loss"] = float("nan")
    with write_rows(tmp_path / "log.jsonl", log).open("a") as file:
        file.write('{"mendgym_train": 1, "kind": "gro')  # the run is still going
    page = show(tmp_path)
    by_role, by_category = (
        page.locator("#curves .card", has_text=title) for title in ("Mean reward by role", "by category")
    )
    assert by_role.locator(".legend span").all_text_contents() == ["drift", "repair"]
    assert by_role.locator("circle").count() == 2 * sum(event["kind"] == "round" for event in log)
    assert by_category.locator(".legend span").all_text_contents() == sorted(
        {e["category"].replace("_", " ") for e in log if (e.get("role"), e.get("stage")) == ("repair", "training")}
    )
    page.get_by_label("role", exact=True).select_option("drift")
    assert "Prompt" in texts(page, "summary")


def test_ten_thousand_rows_draw_one_page_and_more_are_sampled_by_group(show, scores, tmp_path):
    many = write_rows(
        tmp_path / "many.jsonl", (row | {"instance_id": f"t{n}"} for n in range(1000) for row in read_rows(scores)[:10])
    )
    page = show(many)
    assert page.locator("body *").count() < 2000
    page.get_by_role("button", name="Next").click()
    assert "51–100 of 10,000" in page.locator(".pager").text_content()
    page = show(many, "--max-rows", 2000)
    kept = json.loads(page.locator("#data").text_content())["entries"]
    assert 1500 < len(kept) == 10 * len({entry["id"] for entry in kept}) <= 2000
    assert "of 10,000 replies" in texts(page, ".notice")[0]


def test_light_and_dark_and_older_scores(show):
    page, colours = show(DATA / "formats/score-1.jsonl", "--tasks", DATA / "formats/task-1.jsonl"), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2
    assert "Gold patch" in texts(page, ".beside h3")


def test_other_files_are_refused(tmp_path, scores):
    assert "neither scores" in mendgym("report", EXAMPLES / "tasks.jsonl", "-o", tmp_path / "r.html", status=2).stderr
    damaged = write_rows(tmp_path / "s.jsonl", [read_rows(scores)[0], {"mendgym_score": 1}])
    assert "line 2: the score is damaged" in mendgym("report", damaged, "-o", tmp_path / "r.html", status=2).stderr
    assert "also an input" in mendgym("report", damaged, "-o", damaged, "--overwrite", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["s.jsonl"]


def with_scores(scores, path, *cases, **shared):
    """Each case is a task's id, an outcome and a reward."""
    first = read_rows(scores)[0] | shared
    return write_rows(path, [first | dict(zip(("instance_id", "outcome", "reward"), c, strict=True)) for c in cases])


def test_several_files_open_on_their_comparison_and_show_a_tasks_replies_together(show, scores, tmp_path):
    name = "my_org/my_model-with-a-long-name-2026-instruct"
    strong = with_scores(
        scores, tmp_path / "a.jsonl", *((f"t{n}", "resolved", 1) for n in range(8)), model_name_or_path=name
    )
    weak = with_scores(
        scores, tmp_path / "b.jsonl", *((f"t{n}", "unresolved", 0) for n in range(7)), model_name_or_path=""
    )
    page = show(weak, strong)
    assert page.locator("header + *").get_attribute("id") == "comparison"
    assert texts(page, "#comparison .rate") == ["100% (68% to 100%)", "0% (0% to 32%)"]
    assert texts(page, "#comparison td")[-2:] == ["0.016", f"{name} is better"]
    assert texts(page, ".row .name")[:3] == ["t0 b", f"t0 {name}", "t1 b"]
    assert page.evaluate("[...document.querySelectorAll('.name, .name *')].every(n => n.scrollWidth <= n.clientWidth)")
    page.locator(".others button").last.click()
    assert name in texts(page, "#detail > p")[0]
    assert name in texts(page, "option")


def test_the_address_holds_the_state(show, scores):
    page = show(scores)
    page.get_by_label("outcome").select_option("resolved")
    page.locator(".row").nth(1).click()
    chosen = texts(page, ".row, #detail")
    page.reload()
    assert (texts(page, ".row, #detail"), page.get_by_label("outcome").input_value()) == (chosen, "resolved")
    page.get_by_role("button", name="Clear filters").click()
    assert page.locator(".row").count() == len(read_rows(scores))
    page.go_back()
    assert texts(page, ".row, #detail") == chosen


def test_search_finds_messages_and_models_and_ignores_pasted_space(show, scores, tmp_path):
    failed = [{"id": f"test_{n}", "status": "failed", "message": f"needle  number {n}"} for n in range(40)]
    rows = read_rows(scores)
    quoted = "It does not apply:\n    if a:\n        b()"
    page = show(write_rows(tmp_path / "s.jsonl", [rows[0], rows[2] | {"results": failed, "detail": quoted}]))
    for wanted in (" needle number 7\t", "WRONG-fix "):
        page.get_by_label("Search").fill(wanted)
        assert texts(page, ".row .muted") == ["wrong-fix"]
        assert texts(page, ".tile")[:2] == ["1reply", "0%of 1 tested reply resolved"]
    assert texts(page, ".more summary, .more > p") == ["35 more tests did not pass", "Not kept in this report: 10."]
    assert page.locator(".detail").inner_text() == quoted


def test_the_keyboard(show, scores):
    page = show(scores)
    assert page.locator(".row:not([tabindex='-1'])").count() == 1
    page.locator(".row").nth(3).focus()
    page.keyboard.press("ArrowDown")
    assert page.locator(".row").nth(4).evaluate("row => row === document.activeElement && row.ariaCurrent") == "true"
    for control in (page.get_by_role("button", name="Repaired"), page.locator("button.bar").first):
        control.focus()
        page.keyboard.press("Enter")
        assert control.evaluate("node => node === document.activeElement")


def test_unscored_rows_come_last(show, scores, tmp_path):
    cases = ("a", "error", None), ("b", "resolved", 1), ("c", "cheated", -1), ("d", "unresolved", 0), ("e", "scored", 0)
    page = show(with_scores(scores, tmp_path / "s.jsonl", *cases))
    for order in ("Lowest reward", "Highest reward"):
        page.get_by_label("order").select_option(order)
        assert texts(page, ".row .badge")[-1] == "error"


def test_a_task_out_of_tokens_keeps_its_patch_and_unsent_feedback_is_not_shown(show, tmp_path, bubblewrap):
    script = {"job.py": "print(totl)\n"}
    (tmp_path / "job.py").write_text(script["job.py"])
    with model_server(in_turn(diff(script, {"job.py": "print(total)\n"}))) as server:
        flags = "--base-url", server.url, "--memory", "none", "--task-tokens", 1
        mendgym("solve", tmp_path / "job.py", "-o", tmp_path / "run", *flags, status=1)
    page = show(tmp_path / "run")
    assert (texts(page, ".row .badge"), texts(page, ".beside h3")) == (["out of tokens"], ["Best patch"])
    assert not texts(page, ".feedback")


def test_held_out_samples_stand_apart_and_curves_fit_their_values(show, tmp_path):
    log = read_rows(DATA / "formats/train-1/log.jsonl")
    first = next(event for event in log if event["kind"] == "round")
    rounds = [
        first | {"round": n, "metrics": {"repair/resolved": 0.5 + n / 1000, "repair/applied": 0.5 + n / 1000}}
        for n in range(1, 41)
    ]
    write_rows(tmp_path / "log.jsonl", [event for event in log if event["kind"] != "round"] + rounds)
    page = show(tmp_path)
    trained = sum(len(event["samples"]) for event in log if event.get("stage") == "training" and "samples" in event)
    assert texts(page, ".tile")[0] == f"{trained}replies"
    assert {text.partition(",")[0] for text in texts(page, "[name=stage] option")} == {
        "Any stage",
        "training",
        "held out",
    }
    curve = page.locator("#curves .card", has_text="Repair agent")
    assert curve.locator("text").all_text_contents()[:3] == ["50%", "52%", "54%"]
    assert "running mean over 4 rounds" in curve.text_content()
    assert len({line.get_attribute("stroke-dasharray") for line in curve.locator("polyline").all()}) == 2


def test_untested_and_unscored_replies_are_not_failures(show, scores, tmp_path):
    cases = ("a", "resolved", 1), ("b", "malformed", -0.1), ("c", "error", None)
    tested = with_scores(scores, tmp_path / "tested.jsonl", *cases, model_name_or_path="tested")
    cases = ("a", "scored", 0.9), ("b", "malformed", -0.1)
    dry = with_scores(scores, tmp_path / "dry.jsonl", *cases, model_name_or_path="dry", run=False)
    page = show(tested, dry)
    assert texts(page, ".tile") == [
        *("5replies", "50%of 2 tested replies resolved", "2untested", "1unscored"),
        f"0.45mean reward, version {REWARD_VERSION} with tests",
        f"0.40mean reward, version {REWARD_VERSION} without tests",
    ]
    assert texts(page, "#comparison td")[:6] == ["tested", "3", "0", "1", "0.45", "50% (9.5% to 91%)"]
    page.get_by_label("model", exact=True).select_option("dry")
    assert texts(page, ".tile") == ["2replies", "2untested", "0.40mean reward"]
    assert "Untested: no test has shown" in page.locator("#detail").text_content()


def test_a_solvers_rate_covers_only_the_tasks_that_its_checks_decided(show, scores, tmp_path):
    endings = [("solved", 1), ("out_of_attempts", 6), ("unverified", 1), ("gave_up", 1), ("out_of_tokens", 0)]
    events = []
    for reason, attempts in endings:
        task = {"mendgym_run": 1, "instance_id": reason, "patch": ""}
        events += [task | {"kind": "attempt", "number": number, "call": number} for number in range(attempts)]
        events.append(task | {"kind": "result", "reason": reason, "attempts": attempts, "repeats": 0, "tokens": 9})
    page = show(write_rows(tmp_path / "log.jsonl", events), scores)
    assert texts(page, ".tile")[1:4] == [
        "30%of 10 tested replies resolved",
        "50%of 2 checked tasks solved",
        "3untested",
    ]


def test_training_samples_of_tasks_without_tests_are_not_failures(show, tmp_path):
    log = read_rows(DATA / "formats/train-1/log.jsonl")
    group = next(event for event in log if (event.get("role"), event.get("stage")) == ("repair", "training"))
    cases = [
        ("training", ["resolved", "malformed"]),
        ("training", ["malformed", "malformed"]),
        ("training", ["scored", "malformed"]),
        ("grpo", ["malformed"]),
    ]
    groups = [
        group | {"stage": stage, "samples": [group["samples"][0] | {"outcome": outcome} for outcome in outcomes]}
        for stage, outcomes in cases
    ]
    page = show(write_rows(tmp_path / "log.jsonl", groups))
    assert texts(page, ".tile")[1:3] == ["25%of 4 tested replies resolved", "2untested"]
    page.get_by_label("stage").select_option("held out")
    assert texts(page, ".tile")[:2] == ["1reply", "1untested"]


def test_a_models_two_rates_say_what_they_are_shares_of(show, scores, tmp_path):
    few = with_scores(scores, tmp_path / "few.jsonl", ("a", "resolved", 1), model_name_or_path="few")
    cases = ("a", "unresolved", 0), ("b", "unresolved", 0)
    page = show(few, with_scores(scores, tmp_path / "all.jsonl", *cases, model_name_or_path="all"))
    page.get_by_role("button", name="few", exact=True).click()
    assert texts(page, ".tile")[1] == "100%of 1 tested reply resolved"
    assert texts(page, "#comparison th")[5] == "Tasks resolved (95% interval)"
    assert texts(page, "#comparison td")[5].startswith("50% ")


def test_without_tests_the_comparison_is_sorted_and_paired_on_shared_tasks(show, scores, tmp_path):
    def rewarded(name, rewards, **columns):
        cases = ((f"t{n}", "scored", reward) for n, reward in enumerate(rewards))
        return with_scores(scores, tmp_path / f"{name}.jsonl", *cases, model_name_or_path=name, run=False, **columns)

    picky, thorough = rewarded("picky", [0.7] * 10), rewarded("thorough", [0.8] * 10 + [0.1] * 10)
    page = show(picky, thorough)
    assert texts(page, "#comparison .link") == ["thorough", "picky"]
    assert texts(page, "#comparison .rate") == ["0.80 (0.61 to 0.89)", "0.70 (0.54 to 0.80)"]
    assert texts(page, "#comparison p") == ["No tests were run. Reward is the mean over 10 shared tasks."]
    assert texts(page, "#comparison td")[-3:] == ["+0.100 (+0.051 to +0.116)", "0.0020", "thorough is better"]
    assert not texts(page, ".notice")
    page = show(rewarded("older", [0.9] * 10, reward_version=2), thorough)
    assert "version 2 for older" in texts(page, ".notice")[0]
    assert texts(page, "#comparison h2") == ["Models", "Models"]


def test_the_held_out_charts_show_reward_and_cheating(show):
    page = show(DATA / "formats/train-1")
    shares, rewards = (
        page.locator("#curves .card", has_text=f"Held out: {title}").locator("circle title").all_text_contents()
        for title in ("share of replies", "mean reward")
    )
    assert shares[:2] == ["seeded cheated, round 0: 0%", "seeded cheated, round 2: 25%"]
    assert shares[2:] == ["seeded resolved, round 0: 0%", "seeded resolved, round 2: 0%"]
    assert rewards == ["seeded reward, round 0: -0.07", "seeded reward, round 2: -0.30"]


@pytest.mark.parametrize("width", [1280, 600])
def test_a_newly_chosen_reply_opens_at_its_start(show, scores, tmp_path, width):
    long_row = read_rows(scores)[2] | {"detail": "A line.\n" * 200}
    page = show(write_rows(tmp_path / "s.jsonl", [long_row | {"instance_id": f"t{n}"} for n in range(60)]))
    page.set_viewport_size({"width": width, "height": 700})
    chosen = page.locator(".row[aria-current=true]")
    for choose, name in (
        (lambda: page.locator(".row").nth(1).click(), "t1"),
        (lambda: page.keyboard.press("ArrowDown"), "t2"),
        (lambda: page.get_by_role("button", name="Next").click(), "t50"),
    ):
        page.evaluate("scrollTo(0, 2500)")
        choose()
        expect(page.locator("#detail > h2")).to_contain_text(name)
        expect(page.locator("#detail > h2")).to_be_in_viewport(ratio=1)
        expect(chosen).to_be_in_viewport()


def test_opening_a_sibling_keeps_the_filters(show, scores):
    page = show(scores)
    page.get_by_label("outcome").select_option("unresolved")
    page.get_by_label("Search").fill("median")
    page.get_by_label("order").select_option("Lowest reward")
    listed = texts(page, ".row, .tile")
    page.locator(".others button", has_text="other-fix").click()
    for _ in ("as opened", "reloaded"):
        assert [page.get_by_label(name).input_value() for name in ("outcome", "Search", "order")] == [
            *("unresolved", "median", "Lowest reward")
        ]
        assert (texts(page, ".row, .tile"), texts(page, ".row[aria-current=true]")) == (listed, [])
        assert texts(page, "#detail > p")[0].startswith("other-fix")
        page.reload()
    page.locator(".others button", has_text="wrong-fix").click()
    assert texts(page, ".row[aria-current=true] .muted") == ["wrong-fix"]


# Each text's contrast with all that is painted behind it, by WCAG's formula.
CONTRASTS = """() => {
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = layers => {
    for (const [colour, opacity] of [["white", 1], ...layers]) {
      Object.assign(pen, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    }
    const linear = v => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => linear(v / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const contrast = (element, pseudo) => {
    const chain = [], behind = [];
    for (let node = element; node; node = node.parentElement) chain.unshift(getComputedStyle(node));
    let opacity = 1;
    for (const style of chain) behind.push([style.backgroundColor, (opacity *= style.opacity)]);
    const style = getComputedStyle(element, pseudo), ink = element instanceof SVGElement ? style.fill : style.color;
    const [low, high] = [luminance(behind), luminance([...behind, [ink, opacity]])].sort((a, b) => a - b);
    const name = `${element.parentElement.getAttribute("class")} > ${element.localName}.${element.getAttribute("class")}`;
    return [name + (pseudo ?? ""), (high + 0.05) / (low + 0.05)];
  };
  const hasText = element => [...element.childNodes].some(node => node.nodeType === 3 && node.data.trim());
  const all = selector => [...document.body.querySelectorAll(selector)];
  return [
    ...all(":not(script, noscript, title)").filter(hasText).map(element => contrast(element)),
    ...all("input, select").map(element => contrast(element)),
    ...all("input").map(element => contrast(element, "::placeholder")),
    ...all("li").map(element => contrast(element, "::marker")),
  ];
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_a_contrast_of_four_and_a_half(show, scores, tmp_path, scheme):
    old, new = (
        "x = None, 'a', 1  # one\nif 1: y = 'kept'  # kept\n",
        "x = True, 'b', 2  # two\nif 1: y = 'kept'  # kept\n",
    )
    changed_words = diff({"m.py": old}, {"m.py": new})
    patch = changed_words + diff({"removed.py": old}, {"added.py": old})
    cases = ("a", "error", None), ("a", "resolved", 1), ("a", "cheated", -1), ("a", "unresolved", 0), ("a", "scored", 0)
    colourful = with_scores(scores, tmp_path / "s.jsonl", *cases, patch=patch)
    page = show(colourful, scores, DATA / "formats/run-1", DATA / "formats/train-1")
    page.emulate_media(color_scheme=scheme)
    page.locator(".legend button").first.click()
    found = []
    for source in ("s.jsonl", "scores.jsonl", "run-1", "train-1"):
        page.get_by_label("source", exact=True).select_option(source)
        for row in page.locator(".row").all()[:5]:
            row.dispatch_event("click")
            found += page.evaluate(CONTRASTS)
    page.locator("button.bar").first.hover()
    found += page.evaluate(CONTRASTS)
    assert {name: round(ratio, 2) for name, ratio in found if ratio < 4.5} == {}
    kinds = ("keyword", "string", "literal", "comment")
    syntax = {f"{side} > {tag}.{kind}" for side in ("added", "removed") for tag in ("mark", "span") for kind in kinds}
    assert syntax <= {name for name, _ in found}
