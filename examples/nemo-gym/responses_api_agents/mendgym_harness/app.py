"""NeMo Gym starts each server from a folder like this one."""

from mendgym.integrations.nemo_gym import HarnessAgent

if __name__ == "__main__":
    HarnessAgent.run_webserver()
