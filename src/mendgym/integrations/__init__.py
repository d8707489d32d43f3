"""mendgym's tasks and reward in each trainer's own terms. Adapters only translate: a `Grader` does the scoring."""
