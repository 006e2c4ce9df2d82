"""Times workloads under several peers, each in a process of its own.

Allocators and OpenMP runtimes are never shared. The peers take turns, and one whose turn is over
is suspended (POSIX only), so that its spinning thread pool cannot take a core from the next.
Compile caches start empty.
"""

import importlib
import math
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import warnings

import numpy as np
from adapters import PEERS


def load(suite):
    return importlib.import_module(suite).WORKLOADS


def mismatch(actual, expected, rtol, atol):
    """Say how `actual` differs from `expected`, or return None."""
    actual, expected = (r if isinstance(r, tuple) else (r,) for r in (actual, expected))
    if len(actual) != len(expected):
        return f"{len(actual)} results, expected {len(expected)}"
    for got, want in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        if got.shape != want.shape:
            return f"shape {got.shape}, expected {want.shape}"
        if not np.allclose(got, want, rtol=rtol, atol=atol, equal_nan=True):
            return f"values off by up to {np.max(np.abs(got.astype(float) - want)):.3g}"
        if got.dtype != want.dtype:
            return f"dtype {got.dtype}, expected {want.dtype}"
    return None


def summarise(error):
    words = re.sub(r"\x1b\[\d+m", "", str(error)).replace(os.getcwd() + os.sep, "").split()
    return f"{type(error).__name__}: {' '.join(words)[:300]}"


def tiny(a, b):
    return a * b + a


class Runner:
    """One peer's side of the benchmark. It runs in that peer's process."""

    def __init__(self, peer, clock):
        self.adapt, self.clock = PEERS[peer][1], clock
        self.ready = {}

    def warm_up(self):
        """Pay the once-per-process costs, and measure a call on 8-element arrays."""
        start, report = time.perf_counter(), {}
        for variant, call, inputs in self.adapt(tiny, (np.ones(8), np.ones(8))):
            call(*inputs)
            report.setdefault("startup_s", time.perf_counter() - start)
            best = math.inf
            for _ in range(20):
                began = self.clock()
                for _ in range(100):
                    call(*inputs)
                best = min(best, (self.clock() - began) / 100)
            report[f"{variant}_call_us"] = best * 1e6
        return report

    def prepare(self, suite, name):
        workload = load(suite)[name]
        inputs = workload.make_inputs(np.random.default_rng(0))
        expected = workload.function(*inputs)
        self.ready, report = {}, {}
        try:
            candidates = list(self.adapt(workload.function, inputs))
        except Exception as error:
            return {"trace": {"error": summarise(error)}}
        for variant, call, arguments in candidates:
            start = time.perf_counter()
            try:
                actual = call(*arguments)
            except Exception as error:
                report[variant] = {"error": summarise(error)}
                continue
            report[variant] = {
                "first_call_s": time.perf_counter() - start,
                "wrong": mismatch(actual, expected, workload.rtol, workload.atol),
                "ms": math.inf,
            }
            self.ready[variant] = call, arguments
        return report

    def measure(self, seconds):
        best = {}
        for variant, (call, arguments) in self.ready.items():
            times, deadline = [], time.perf_counter() + seconds
            while len(times) < 3 or time.perf_counter() < deadline:
                start = self.clock()
                call(*arguments)
                times.append(self.clock() - start)
            best[variant] = min(times) * 1e3
        return best


def serve(peer, pipe, cache, clock):
    warnings.simplefilter("ignore")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["XDG_CACHE_HOME"] = cache
    os.environ["EQSAT_CACHE_DIR"] = os.path.join(cache, peer)
    os.environ["TMPDIR"] = tempfile.tempdir = cache
    runner = Runner(peer, clock)
    while request := pipe.recv():
        pipe.send(getattr(runner, request[0])(*request[1:]))


class Peer:
    """A handle on a peer's process, which runs only while it answers a request."""

    def __init__(self, name, cache, clock):
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(name, far_end, cache, clock))
        self.process.start()
        far_end.close()

    def signal(self, name):
        if hasattr(signal, name) and self.process.is_alive():
            os.kill(self.process.pid, getattr(signal, name))

    def ask(self, *request):
        self.signal("SIGCONT")
        self.pipe.send(request)
        answer = self.pipe.recv()
        self.signal("SIGSTOP")
        return answer

    def close(self):
        self.signal("SIGCONT")
        if self.process.is_alive():
            self.pipe.send(None)
            self.process.join(10)
            self.process.kill()


def benchmark(jobs, names, rounds, seconds, one_core):
    results = {"cpus": 1 if one_core else os.cpu_count(), "peers": {}, "workloads": {}}
    peers, clock = {}, time.process_time if one_core else time.perf_counter
    if one_core:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR", "EQSAT"):
            os.environ[f"{library}_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as cache:
        try:
            for name in names:
                peers[name] = Peer(name, cache, clock)
                results["peers"][name] = peers[name].ask("warm_up")
            for suite, workload in jobs:
                print(workload, file=sys.stderr, flush=True)
                row = {name: peer.ask("prepare", suite, workload) for name, peer in peers.items()}
                for _ in range(rounds):
                    for name, peer in peers.items():
                        for variant, ms in peer.ask("measure", seconds).items():
                            row[name][variant]["ms"] = min(row[name][variant]["ms"], ms)
                results["workloads"].setdefault(suite, {})[workload] = row
        finally:
            for peer in peers.values():
                peer.close()
    return results
