"""What does grading a repair cost beside a cold `python train.py`, and is any verdict flaky?"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import fmean
from time import process_time

from sandbox import Metered

from mendgym.drift import scripts
from mendgym.kinds.script.judge import judge_training
from mendgym.kinds.script.probe import Probe


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cold_cpu_s(script):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(script)
        offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
        before = children_cpu_s()
        subprocess.run(
            [sys.executable, "train.py"], cwd=folder, env=os.environ | offline, capture_output=True, check=True
        )
        return children_cpu_s() - before


def cost(executor):
    probe, warm, cold = Probe(executor), [], []
    for script in list(scripts().values())[::3]:
        probe.reference(script)  # once for each script, however many repairs follow
        started = process_time()
        assert judge_training(probe, script + "# repaired\n", [script]).outcome == "resolved"
        warm.append(executor.cpu_s + process_time() - started)
        cold.append(cold_cpu_s(script))
    print(f"{len(warm)} scripts: {fmean(warm):.2f} s to grade, {fmean(cold):.1f} s cold: 1/{sum(cold) / sum(warm):.0f}")
    print(f"the least favourable script: 1/{min(c / w for w, c in zip(warm, cold, strict=True)):.0f}")


def flakiness(executor, runs):
    """Each script, right and subtly wrong, over and over. Every ten rounds get a new secret seed."""
    verdicts = Counter()
    cases = [(script, repair) for script in scripts().values() for repair in ("right", "wrong")]
    for number in range(runs):
        if number % (10 * len(cases)) == 0:
            probe = Probe(executor)
        script, repair = cases[number % len(cases)]
        changed = script.replace("j * 7", "j * 11").replace("i % 3 for", "i % 2 for").replace("lr=0.05", "lr=0.0505")
        repaired = f"{script if repair == 'right' else changed}# {number}\n"
        verdicts[repair, judge_training(probe, repaired, [script]).outcome.value] += 1
    print(f"{runs:,} runs: {dict(verdicts)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    options = parser.parse_args()
    with closing(Metered()) as executor:
        cost(executor)
        flakiness(executor, options.runs)
