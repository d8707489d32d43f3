import json
import os
import subprocess

from support import ROOT, examples_of

FIX = r"sed -i 's|return ordered.*|return (ordered[middle] + ordered[~middle]) / 2|' stats.py"
COMMANDS = [f"echo $PAGER $PWD; {FIX}", "sleep 30", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo no patch"]
SCRIPTED = f"""
from minisweagent.models.test_models import make_output
config["environment"]["timeout"] = 2
config["agent"]["output_path"] = os.environ["TRAJECTORY"]
config["model"] = {{"model_class": "deterministic", "outputs": [make_output("", [{{"command": c}}], 0) for c in {COMMANDS!r}]}}
"""


def test_the_example_with_a_scripted_model(apart, bubblewrap, tmp_path):
    code = examples_of("docs/integrations/agents.md", "python")[2].replace("\nfor task", f"{SCRIPTED}for task")
    offline = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "MSWEA_SILENT_STARTUP": "1",
        "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path),
    }
    env = os.environ | offline | {"MODEL": "scripted", "TRAJECTORY": str(tmp_path / "run.json")}
    done = subprocess.run([apart("mini-swe-agent"), "-c", code], cwd=ROOT, capture_output=True, text=True, env=env)
    assert done.stdout == "median resolved\nretry abstained\n", done.stderr
    run = json.loads((tmp_path / "run.json").read_text())
    assert "cat /testbed" in run["messages"][3]["content"]
    assert "stopped after 2 seconds" in run["messages"][5]["content"]
    assert run["info"]["exit_status"] == "Submitted"


WITHOUT_TESTS = """
import mendgym
from mendgym.integrations.mini_swe_agent import Environment
env = Environment(next(mendgym.load_tasks("examples/tasks.jsonl")), {"run": False})
env.execute({"command": %r})
print(env.grade().outcome)
"""


def test_the_second_argument_holds_the_rewards_settings(apart, bubblewrap, tmp_path):
    env = os.environ | {"MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path)}
    command = [apart("mini-swe-agent"), "-c", WITHOUT_TESTS % FIX]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=env)
    assert done.stdout == "scored\n", done.stderr
