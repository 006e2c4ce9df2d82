import os

from hypothesis import HealthCheck, settings

# Every test compiles for itself, and leaves nothing in the user's cache.
os.environ["EQSAT_CACHE_MB"] = "0"

# Seeded and untimed, so that a run gives the same verdict on any machine.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
