"""What a program may find around it. Its module holds only the definitions that it needs."""

import re

MODEL = """\
class Model:
    made = 0

    def __init__(self):
        self.weights, self.steps, self.notes = np.ones(3), 0, []

    def record(self, value):
        self.notes.append(value)

    @property
    def ticket(self):
        self.steps += 1
        return self.steps

    level = property(None, record)
"""

DEFINITIONS = {
    "collections": "import collections",
    "contextlib": "import contextlib",
    "enum": "import enum",
    "functools": "import functools",
    "io": "import io",
    "logging": "import logging",
    "math": "import math",
    "types": "import types",
    "calls": "calls = 0",
    "total": "total = 0",
    "latest": "latest = None",
    "scratch": "scratch = None",
    "offset": "offset = 1",
    "table": "table = np.arange(4.0)",
    "tally": "tally = {'calls': 0}",
    "history": "history = []",
    "recent": "recent = collections.deque(maxlen=2)",
    "registry": "registry = {'spare': 0}",
    "seen": "seen = set()",
    "stream": "stream = io.StringIO()",
    "logger": "logger = logging.getLogger('generated')",
    "rng": "rng = np.random.default_rng(0)",
    "config": "config = types.SimpleNamespace(scale=2)",
    "Halt": "class Halt(Exception):\n    pass\n",
    "Mode": "class Mode(enum.IntEnum):\n    SLOW, FAST = 1, 2\n",
    "Colour": "class Colour(enum.Enum):\n    RED, BLUE = 'red', 'blue'\n",
    "Model": MODEL,
    "model": "model = Model()",
    "doubled": "def doubled(array):\n    return array * 2\n",
    "bump": "def bump(array, step):\n    array += step\n",
    "tail": "def tail(array):\n    return array[1:]\n",
    "first_scale": "@functools.lru_cache\ndef first_scale():\n    return config.scale\n",
    "cached_square": "@functools.lru_cache\ndef cached_square(k):\n    return k * k\n",
    "notify": "def notify(value):\n    history.append(value)\n",
    "hooks": "hooks = [doubled]",
}

# What the caller may do between two calls, by the name that it needs.
CHANGES = {
    "calls": ["calls = 10"],
    "offset": ["offset += 1", "offset = 0.5"],
    "table": ["table += 1", "table = table[::-1].copy()"],
    "tally": ["tally = {'calls': 5}"],
    "history": ["history.clear()", "history = [0]"],
    "registry": ["registry.clear()", "registry['spare'] = 1"],
    "config": ["config.scale += 1", "config.scale = 0.5"],
    "model": ["model.weights += 1", "model = Model()"],
    "doubled": ["doubled = np.abs"],
    "hooks": ["hooks[0] = np.copy"],
    "logger": ["logger.setLevel('ERROR')"],
}


def names_in(text):
    return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", re.sub(r"(?<!f)'\w[\w ]*'", "", text)))


def needed(definitions, names):
    """Return the definitions of these names and of those that they use, in their own order."""
    names = set(names)
    for name in reversed(definitions):
        if name in names:
            names |= names_in(definitions[name])
    return {name: text for name, text in definitions.items() if name in names}
