"""One copy of a program's module, with its own state, in which calls are made and watched."""

import contextlib
import inspect
import io
import logging
import sys
import warnings

import numpy as np
from support.effects.snapshots import MODULE, snapshot

WATCHED_EVENTS = 20_000


class World:
    def __init__(self, program, path, decorator=None):
        self.program = program
        self.globals = {"__name__": MODULE, "__file__": str(path)}
        exec(compile(program.source, str(path), "exec"), self.globals)
        self.plain = self.globals["program"]
        self.function = decorator(self.plain) if decorator else self.plain
        self.level = logging.INFO
        self.earlier, self.results = {}, {}

    def prepare(self, call):
        """Do what the caller does before a call."""
        # Earlier results stay in view, since a later call might write to them or return them.
        self.earlier |= {f"earlier {len(self.earlier)} {k}": v for k, v in self.results.items()}
        self.results, self.error, self.ran_plain = {}, None, False
        self.output, self.records, self.errstate = io.StringIO(), [], call.errstate
        with self._logging():
            exec("\n".join(self.program.changes_before(call)), self.globals)
        made = {}
        exec("\n".join(self.program.arguments_of(call)), self.globals, made)
        self.arguments = {name: made[name] for name in self.program.parameters}

    def call(self):
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            contextlib.redirect_stdout(self.output),
            self._logging(),
            np.errstate(all=self.errstate),
            self._watching(),
        ):
            try:
                self.results = self._named(self.function(*self.arguments.values()))
            except Exception as error:
                self.error = error
        self.ran_plain |= any("runs uncompiled" in str(each.message) for each in caught)

    def observe(self):
        """Return a snapshot of the arguments, the outside state, the output and the results."""
        arrays = {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray)}
        bases = {f"{name}.base": array.base for name, array in arrays.items()}
        state = {k: v for k, v in sorted(self.globals.items()) if not k.startswith("__")}
        cells = inspect.getclosurevars(self.plain).nonlocals
        log = [(each.levelname, each.lineno, each.msg, each.args) for each in self.records]
        output = {"stdout": self.output, "log": log}
        roots = self.arguments | bases | state | cells | output | self.earlier | self.results
        return snapshot(roots)

    def _named(self, result):
        names = self.program.results
        if len(names) > 1 and type(result) is tuple and len(result) == len(names):
            return {f"result {name}": value for name, value in zip(names, result, strict=True)}
        return {f"result {names[0]}" if len(names) == 1 else "result": result}

    @contextlib.contextmanager
    def _logging(self):
        """Give this world the logger, of which a process has only one."""
        logger, handler = logging.getLogger(MODULE), logging.Handler()
        handler.emit = self.records.append
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(self.level)
        yield
        self.level, logger.handlers = logger.level, []

    @contextlib.contextmanager
    def _watching(self):
        """Notice the plain code being run on the real array, which is warned of only once."""
        events, previous = iter(range(WATCHED_EVENTS)), sys.getprofile()

        def watch(frame, event, _):
            if event == "call" and frame.f_code is self.plain.__code__:
                self.ran_plain |= frame.f_locals["a"] is self.arguments["a"]
            # A call that goes on for this long is compiling, which watching would slow down.
            if next(events, None) is None:
                sys.setprofile(previous)

        sys.setprofile(watch)
        yield
        sys.setprofile(previous)
