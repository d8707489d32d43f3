"""GRPO self-play. Only `adapters`, `learner`, `prefixtree` and `trl_options` import torch."""
