import os
import signal

from hypothesis import HealthCheck, settings

# Every test compiles for itself, and leaves nothing in the user's cache.
os.environ["EQSAT_CACHE_MB"] = "0"

# A shell starts a background job with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Seeded and untimed, so that a run gives the same verdict on any machine.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
