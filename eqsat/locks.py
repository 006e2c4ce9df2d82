"""The locks on shared state. A fork waits for all, so that the child gets that state whole."""

import os
import threading

# Held while compiling, while calling LLVM, and around every lazy import: a child that is forked in
# the middle of an import would wait for ever to import that module.
COMPILER_LOCK = threading.RLock()
# Neither the warning filters nor, before Python 3.11.8, `ast.parse` is safe from two threads.
PARSER_LOCK = threading.RLock()
NODE_TABLE_LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A thread takes them in the order above, and a fork starts with the one registered last.
    for _lock in (NODE_TABLE_LOCK, PARSER_LOCK, COMPILER_LOCK):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
