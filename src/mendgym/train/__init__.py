"""GRPO self-play. Only `adapters`, `learner` and `prefixtree` import torch."""
