"""Looks for programs whose outcome changes when their function is compiled.

Each seed gives a random program and a few calls of it, which are made plain and compiled. Every
difference is shrunk and printed. A crash or a hang counts as one, and any makes the exit status 1.

    python tools/compare_programs.py {jit,script} [--count N] [--start SEED] [--jobs J]
    python tools/compare_programs.py {jit,script} --show SEED
"""

import argparse
import multiprocessing
import os
import queue
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
os.environ["EQSAT_CACHE_MB"] = "0"  # Thousands of throwaway kernels would flush the user's cache.

from support.effects.comparison import Verdict, compare
from support.effects.programs import generate
from support.effects.shrinking import report, shrink

import eqsat

PATIENCE = 120  # seconds, for one program and again for shrinking it
TASKS_PER_PROCESS = 250  # Compiled code takes memory, which a new process gives back.


def serve(connection):
    while True:
        task, program, decorator = connection.recv()
        connection.send(task(program, getattr(eqsat, decorator)))


class Worker:
    """A process that runs tasks, and is replaced if one of them crashes or hangs."""

    def __init__(self):
        self.process = None

    def run(self, task, program, decorator):
        if self.process is None:
            self._start()
        self.connection.send((task, program, decorator))
        try:
            if not self.connection.poll(PATIENCE):
                self.stop()
                raise ChildProcessError(f"no answer in {PATIENCE} s")
            result = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join(5)
            raise ChildProcessError(f"the process died with status {self.stop()}") from None
        self.tasks += 1
        if self.tasks == TASKS_PER_PROCESS:
            self.stop()
        return result

    def stop(self):
        process, self.process = self.process, None
        if process is None:
            return None
        process.kill()
        process.join()
        return process.exitcode

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process, self.tasks = context.Process(target=serve, args=(theirs,), daemon=True), 0
        self.process.start()
        theirs.close()


def examine(worker, seed, options):
    """Return the counts for one seed, and the report of its difference if it has one."""
    program = generate(options.decorator, seed)
    verdict = Verdict(Counter(), [])
    try:
        verdict = worker.run(compare, program, options.decorator)
        found = verdict.differences
        program = program._replace(calls=program.calls[: verdict.counts.total()])
        if found and not options.no_shrink:
            program, found = worker.run(shrink, program, options.decorator)
            found = found or [*verdict.differences, "this did not happen a second time"]
    except ChildProcessError as error:
        found = [*verdict.differences, str(error)]
    return verdict.counts, report(seed, program, found) if found else None


def examine_all(seeds, options):
    workers = queue.SimpleQueue()
    for _ in range(options.jobs):
        workers.put(Worker())

    def borrow_a_worker(seed):
        worker = workers.get()
        try:
            return examine(worker, seed, options)
        finally:
            workers.put(worker)

    with ThreadPoolExecutor(options.jobs) as pool:
        yield from pool.map(borrow_a_worker, seeds)
    while not workers.empty():
        workers.get().stop()


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("decorator", choices=["jit", "script"])
    parser.add_argument("--count", type=int, default=200, help="how many programs")
    parser.add_argument("--start", type=int, default=0, metavar="SEED", help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--show", type=int, metavar="SEED", help="print and try just this program")
    parser.add_argument("--no-shrink", action="store_true", help="print differences as found")
    return parser.parse_args()


def main():
    options = parse_options()
    seeds = range(options.start, options.start + options.count)
    if options.show is not None:
        seeds = [options.show]
        print(generate(options.decorator, options.show), flush=True)
    calls, failures, start = Counter(), 0, time.monotonic()
    for counts, text in examine_all(seeds, options):
        calls += counts
        if text:
            failures += 1
            print(text, flush=True)
    outcomes = ", ".join(f"{calls[k]} {k}" for k in ("compiled", "ran plain", "refused", "raised"))
    print(f"{len(seeds)} programs in {time.monotonic() - start:.0f} s")
    print(f"{calls.total()} calls: {outcomes}")
    print(f"{failures} differences")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
