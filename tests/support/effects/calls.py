"""Draws the calls of a program, as the source text that makes their arguments."""

import math
from typing import NamedTuple

from support.effects.outside import CHANGES

LAYOUTS = ["plain"] * 4 + ["fortran"] * 2 + ["strided", "reversed"]
SHARING = ["same", "same", "overlapping", "row", "read-only", "outside"]


class Call(NamedTuple):
    arguments: dict  # The line that makes each argument.
    changes: dict  # What the caller first does to each piece of outside state.
    errstate: str | None


class Form(NamedTuple):
    """What may decide a compilation. A call changes one of these at most, to keep a run quick."""

    size: int
    dtypes: tuple
    layout: str
    sharing: str | None


def draw_calls(random, features):
    form = first = Form(
        random.choice([3, 4, 4, 5]), _dtypes(random, features), random.choice(LAYOUTS), None
    )
    calls = [_call(random, form, features)]
    for _ in range(random.randint(2, 4)):
        if random.random() < 0.55:
            form = _changed(random, first, features)
        calls.append(_call(random, form, features))
    return tuple(calls)


def _dtypes(random, features):
    # A NumPy scalar that does not fit an unsigned element is cast, to an unspecified value.
    narrow = ["int8"] * 2 if "stores" in features else ["uint8"]
    choices = ["float64"] * 4 + ["int64"] * 2 + ["float32", "int32", *narrow]
    common = random.choice(choices)
    return tuple(common if random.random() < 0.9 else random.choice(choices) for _ in "abm")


def _changed(random, form, features):
    options = [
        {"size": random.choice([0, 1, 1, 2, 6, 7, 40])},
        {"dtypes": _dtypes(random, features)},
        {"layout": random.choice(LAYOUTS[3:])},
        {"sharing": random.choice(SHARING)},
    ]
    return form._replace(**random.choices(options, [3, 1, 2, 3])[0])


def _call(random, form, features):
    gaps = bool({"stores", "scalars"} & set(features)) and random.random() < 0.15
    arguments = {
        **_arrays(random, form, gaps),
        "items": f"items = {[random.randint(0, 4) for _ in range(3)]}",
        "n": f"n = {random.choice([0, 1, 1, 2, 2, 2, 3, 4])}",
        "x": f"x = {'np.nan' if gaps else random.choice([-1.5, 0.0, 0.5, 2.0, 3.0])}",
    }
    changes = {name: random.choice(ways) for name, ways in CHANGES.items() if random.random() < 0.3}
    raises = "errstate" in features and random.random() < 0.3
    return Call(arguments, changes, "raise" if raises else None)


def _arrays(random, form, gaps):
    def array(shape, dtype):
        return _array(random, shape, dtype, form.layout, gaps)

    size, (first, second, third) = form.size, form.dtypes
    made = {
        "whole": array((size + 1,), first),
        "m": array((2, size), third),
        "a": array((size,), first),
        "b": array((size,), second),
    }
    made |= {
        "same": {"b": "a"},
        "overlapping": {"a": "whole[1:]", "b": "whole[:-1]"},
        "row": {"a": "m[0]"},
        "read-only": {"a": made["a"] + "; a.flags.writeable = False"},
        "outside": {"a": "globals().get('table', np.arange(4.0))"} if size == 4 else {"b": "a"},
    }.get(form.sharing, {})
    return {name: f"{name} = {text}" for name, text in made.items()}


def _array(random, shape, dtype, layout, gaps):
    if layout == "strided":
        shape = (*shape[:-1], shape[-1] * 2)
    values = ", ".join(_value(random, dtype, gaps) for _ in range(min(math.prod(shape), 11)))
    text = f"np.array([{values}], '{dtype}')"
    if len(shape) > 1 or shape[0] > 11:
        text = f"np.resize({text}, {shape}).copy('{'F' if layout == 'fortran' else 'C'}')"
    return text + {"strided": "[..., ::2]", "reversed": "[..., ::-1]"}.get(layout, "")


def _value(random, dtype, gaps):
    if not dtype.startswith("float"):
        return str(random.randint(0 if dtype == "uint8" else -3, 4))
    if gaps and random.random() < 0.4:
        return random.choice(["np.nan", "np.nan", "np.inf"])
    return str(random.randint(-3, 4) - random.choice([0, 0, 0.5]))
