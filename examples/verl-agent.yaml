# A shell episode as an agent loop of verl. See docs/integrations/agents.md.
- name: mendgym
  _target_: mendgym.integrations.verl_agent.ShellLoop
  settings:
    turns: 40
