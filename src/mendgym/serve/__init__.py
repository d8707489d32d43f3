"""Episodes and scores over the network. Only `app` imports OpenEnv."""
