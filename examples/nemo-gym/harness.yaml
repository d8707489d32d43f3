# A harness as an agent server of NeMo Gym. See docs/integrations/harnesses.md.
mendgym_agent:
  responses_api_agents:
    mendgym_harness:
      entrypoint: app.py
      model_server:
        type: responses_api_models
        name: policy_model
      # The server runs in a folder of its own, so give whole paths.
      tasks:
        - ${oc.env:MENDGYM_SOURCE}/examples/tasks.jsonl
      settings:
        harness: pi
        turns: 40
        context_tokens: 32768

mendgym_environment:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server:
        type: responses_api_agents
        name: mendgym_agent
