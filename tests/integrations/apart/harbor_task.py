"""Run in Harbor's environment: load a task's folder, and print its instruction and the network of each phase."""

import json
import sys

from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_task_verifier_mode
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, VerifierConfig
from harbor.trial.network_policy import resolve_trial_network_plan

assert Task.is_valid_dir(sys.argv[1])
task = Task(sys.argv[1])
defaults = AgentConfig(), EnvironmentConfig(), VerifierConfig()
plan = resolve_trial_network_plan(task.config, *defaults, None, verifier_mode=resolve_task_verifier_mode(task.config))
phases = {"setup": plan.agent_env_baseline, "agent": plan.agent_phase, "verifier": plan.verifier_phase}
network = {name: policy.network_mode.value for name, policy in phases.items()}
print(json.dumps({"instruction": task.instruction, "network": network}))
