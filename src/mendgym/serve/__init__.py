"""Episodes, scores and remote grading over the network. Only `app` imports OpenEnv."""
