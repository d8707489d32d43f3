import os

from hypothesis import settings

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", COLUMNS="120")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
