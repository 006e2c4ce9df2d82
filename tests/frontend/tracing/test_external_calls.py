import threading
import warnings

from eqsat.frontend.tracing.standins.external_calls import TypedPlan
from eqsat.frontend.tracing.trace import Trace


def warn_here_and_elsewhere(x):
    warnings.warn("while tracing", stacklevel=1)
    other = threading.Thread(target=warnings.warn, args=["elsewhere"])
    other.start()
    other.join()
    return x


def test_trying_a_call_silences_only_its_own_thread():
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        with Trace().activate():
            TypedPlan(warn_here_and_elsewhere, (1.0,), {})
        assert warnings.filters == before
    assert [str(each.message) for each in caught] == ["elsewhere"]
