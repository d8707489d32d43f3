# A harness as an agent loop of verl. See docs/integrations/harnesses.md.
- name: mendgym_harness
  _target_: mendgym.integrations.verl_harness.HarnessLoop
  settings:
    harness: pi
    turns: 40
