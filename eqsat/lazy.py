"""`cached_property` without the lock that it has in Python 3.11.

There each such property has one lock for all instances. A child that is forked while another thread
holds it would wait for ever. Two threads may now both compute a value, as they do from 3.12 on.
"""

import functools
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
