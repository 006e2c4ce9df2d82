"""Records all that a caller could see of some values, as facts that compare across worlds."""

import collections
import enum
import io
import itertools
import types

import numpy as np

MODULE = "generated"


def snapshot(roots):
    """Return a dict from (path, aspect) to a fact about what is reached from the named roots."""
    walk = _Walk()
    for path, value in roots.items():
        walk.visit(path, value)
    for (path, array), (other_path, other) in itertools.combinations(walk.arrays, 2):
        if np.shares_memory(array, other):
            walk.facts[other_path, f"shares memory with {path}"] = True
    return walk.facts


def differences(wanted, got):
    """Yield a line for each aspect that differs, but only the first under any one path."""
    reported = ()
    for key in wanted | got:
        path, aspect = key
        left, right = wanted.get(key, "absent"), got.get(key, "absent")
        under = tuple(each + mark for each in reported for mark in "[.")
        if path not in reported and not path.startswith(under) and not _same(path, left, right):
            reported += (path,)
            yield f"{path}: {aspect}: plain {_shown(left)}, compiled {_shown(right)}"


def type_name(kind):
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _same(path, left, right):
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        return type(left) is type(right) and left == right
    if (left.dtype, left.shape) != (right.dtype, right.shape):
        return False
    if left.dtype.kind != "f":
        return np.array_equal(left, right)
    limits, ulps = np.finfo(left.dtype), 8 if "rough" in path else 0
    rtol, atol = ulps * limits.eps, ulps * limits.smallest_subnormal
    with np.errstate(all="ignore"):
        return np.allclose(right, left, rtol, atol, equal_nan=True)


def _shown(fact):
    return repr(fact.tolist() if isinstance(fact, np.ndarray) else fact)[:200]


class _Walk:
    def __init__(self):
        self.facts, self.arrays, self._seen = {}, [], {}

    def visit(self, path, value):
        # Only the real type is asked, since a stand-in may claim to be something else.
        kind = type(value)
        self.facts[path, "type"] = type_name(kind)
        if kind.__module__.startswith("eqsat"):
            return
        if issubclass(kind, enum.Enum):
            self.facts[path, "value"] = value.name
        elif issubclass(kind, float | np.generic):
            self.facts[path, "value"] = np.array(value)
        elif issubclass(kind, int | str):
            self.facts[path, "value"] = value
        elif kind is tuple or (value is not None and self._is_new(path, value)):
            self._visit_inside(path, value)

    def _is_new(self, path, value):
        first, _ = self._seen.setdefault(id(value), (path, value))
        self.facts[path, "is"] = first
        return first == path

    def _visit_inside(self, path, value):
        if isinstance(value, np.ndarray):
            self._visit_array(path, value)
        elif isinstance(value, tuple | list | collections.deque):
            self.facts[path, "length"] = len(value)
            for position, item in enumerate(value):
                self.visit(f"{path}[{position}]", item)
        elif isinstance(value, dict):
            self.visit(f"{path}.items()", tuple(value.items()))
        elif isinstance(value, set):
            self.visit(f"{path}.members", tuple(sorted(value, key=repr)))
        elif isinstance(value, io.StringIO):
            self.facts[path, "text"] = value.getvalue()
        elif isinstance(value, np.random.Generator):
            self.facts[path, "state"] = value.bit_generator.state
        elif _has_own_attributes(value):
            for name, item in vars(value).items():
                if not name.startswith("_"):
                    self.visit(f"{path}.{name}", item)

    def _visit_array(self, path, array):
        self.arrays.append((path, array))
        flags = array.flags
        self.facts[path, "dtype"] = str(array.dtype)
        self.facts[path, "shape"] = array.shape
        self.facts[path, "values"] = array.copy()
        self.facts[path, "writeable"] = flags.writeable
        self.facts[path, "contiguous"] = "C" * flags.c_contiguous + "F" * flags.f_contiguous


def _has_own_attributes(value):
    owner = value if isinstance(value, type) else type(value)
    return owner is types.SimpleNamespace or owner.__module__ == MODULE
