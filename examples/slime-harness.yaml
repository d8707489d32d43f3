# The settings of mendgym's generate function for slime. See docs/integrations/harnesses.md.
mendgym:
  harness: pi
  turns: 40
