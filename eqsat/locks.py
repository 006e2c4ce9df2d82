"""Locks that survive `fork`."""

import os
import threading


def process_lock() -> "threading.RLock":
    """Return a lock for a module's shared state.

    A fork waits until the lock is free, so that the child gets that state whole and unlocked. Make
    one at import time: a fork takes the newest lock first, which is the order that the layers use.
    """
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
