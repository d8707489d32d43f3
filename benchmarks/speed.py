"""CPU time to score a patch from cold caches, beside prime-rl's character ratio on cydifflib."""

import time
from collections import Counter

import corpus
from cydifflib import SequenceMatcher

import mendgym

SCORERS = {
    "mendgym": mendgym.score,
    "prime-rl": lambda task, patch: SequenceMatcher(None, patch, task.gold, autojunk=False).ratio(),
}

if __name__ == "__main__":
    folder = corpus.arguments(__doc__).parse_args().corpus
    tasks, attempts, seconds = corpus.tasks(folder), corpus.rows(folder, "attempts"), Counter()
    for attempt in attempts:
        for name, scorer in SCORERS.items():
            seconds[name] -= time.process_time()
            scorer(tasks[attempt["instance_id"]], attempt["model_patch"])
            seconds[name] += time.process_time()
    for name, total in seconds.items():
        print(f"{name}: {total / len(attempts) * 1000:.2f} ms a patch")
    print(f"ratio: {seconds['prime-rl'] / seconds['mendgym']:.1f}")
