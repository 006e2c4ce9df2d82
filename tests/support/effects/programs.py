"""Draws a program and its calls from a seed."""

import re
import textwrap
from random import Random
from typing import NamedTuple

from support.effects import templates
from support.effects.calls import draw_calls
from support.effects.outside import DEFINITIONS, names_in, needed

PLACEHOLDER = re.compile(r"\$([A-Za-z]+)\d?")
DECLARATION = re.compile(r"^(?:global|nonlocal) \w+\n", re.MULTILINE)
PREFIXES = {"VEC": "v", "MAT": "w", "ARR": "u", "NUM": "s", "OUT": "r", "ROUGH": "rough"}


class Statement(NamedTuple):
    text: str
    defines: tuple = ()


class Program(NamedTuple):
    statements: tuple
    calls: tuple
    features: tuple = ()

    @property
    def results(self):
        return [name for statement in self.statements for name in statement.defines]

    @property
    def parameters(self):
        used = names_in(self._body())
        return ["a", *(name for name in ("b", "m", "items", "n", "x") if name in used)]

    @property
    def outside(self):
        return needed(DEFINITIONS, names_in(self._body()))

    @property
    def source(self):
        text = f"def program({', '.join(self.parameters)}):\n{_indented(self._body())}\n"
        if "nonlocal" in text:
            enclosed = _indented(f"count = 0\n{text}return program")
            text = f"def make():\n{enclosed}\n\nprogram = make()\n"
        return "\n".join(["import numpy as np", *self.outside.values(), "", text])

    def changes_before(self, call):
        return [line for name, line in call.changes.items() if name in self.outside]

    def arguments_of(self, call):
        return list(needed(call.arguments, self.parameters).values())

    def __str__(self):
        lines = [self.source]
        for call in self.calls:
            context = f"with np.errstate(all='{call.errstate}'): " if call.errstate else ""
            lines += [*self.changes_before(call), *self.arguments_of(call)]
            lines += [f"{context}program({', '.join(self.parameters)})", ""]
        return "\n".join(lines)

    def _body(self):
        text = "".join(f"{statement.text}\n" for statement in self.statements)
        declarations = "".join(sorted(set(DECLARATION.findall(text))))
        results = f"return {', '.join(self.results)}" if self.results else "return None"
        return declarations + DECLARATION.sub("", text) + results


def generate(decorator, seed):
    """Return the program with this seed for "jit" or "script"."""
    random = Random(f"{decorator} {seed}")
    table = templates.FEATURES[decorator]
    # With more features at once, hardly any program would be compiled.
    features = random.sample(list(table), random.choice([1, 2, 2]))
    sources = [table[feature] for feature in features]
    sources += random.choices(
        [*sources, templates.ARITHMETIC, templates.WRITES], k=random.randint(2, 4)
    )
    random.shuffle(sources)
    writer = _Writer(random, features, on_data=decorator == "script" or random.random() < 0.15)
    statements = tuple(writer.statement(random.choice(source)) for source in sources)
    return Program(statements, draw_calls(random, features), tuple(features))


class _Writer:
    """Fills in templates, and remembers the names that they define."""

    def __init__(self, random, features, on_data):
        self.random, self.count = random, 0
        self.names = {"vec": ["a", "a", "b"], "mat": ["m"], "arr": ["a", "m"], "num": ["n", "x"]}
        effects = [text for feature in features for text in templates.EFFECTS.get(feature, [])]
        self.phrases = {
            "k": ["1", "2", "3"],
            "cond": templates.ON_ARGUMENTS + templates.ON_DATA * 2 * on_data,
            "do": templates.WRITES + effects * 8,
        }

    def statement(self, template):
        new = {}
        text = self._fill(template, new)
        for name, kind in new.items():
            for pool in {kind, "arr"} if kind in ("vec", "mat") else {kind}:
                # A new name counts twice, so that statements tend to build on each other.
                self.names.get(pool, []).extend([name, name])
        return Statement(text, tuple(new))

    def _fill(self, template, new):
        chosen = {}

        def replace(match):
            if match[0] not in chosen:
                chosen[match[0]] = self._draw(match[1], new)
            return chosen[match[0]]

        return PLACEHOLDER.sub(replace, template)

    def _draw(self, kind, new):
        if kind in self.phrases:
            return self._fill(self.random.choice(self.phrases[kind]), new)
        if kind in self.names:
            return self.random.choice(self.names[kind])
        self.count += 1
        name = f"{PREFIXES[kind]}{self.count}"
        new[name] = kind.lower()
        return name


def _indented(text):
    return textwrap.indent(text, "    ")
