"""Corners of Python and NumPy. Each snippet does what it does in CPython, or shows its line."""

import pytest
from support.scripting import assert_agrees, front_end_only, snippet, snippet_arguments

import eqsat

ITERATORS = [
    "c = itertools.accumulate(itertools.chain([x], range(n)))\nnext(c), list(c)",
    "c = itertools.accumulate(filter(None, items), max, initial=n)\nlist(c), sum(filter(None, a))",
    "t = (map(abs, items),)\nlist(t[0]), list(t[0])",
    "it = iter(items + items)\nlist(zip(it, it))",
    "list(zip(*[iter(range(6))] * 2))",
    "m = map(lambda v: v + n, items)\nitems[0] = 7\nn = 5\nsum(m)",
    "any(map(lambda v: 6 // v > 2, [1, 0]))",
    "for v in filter(lambda v: v > 1, items):\n  if len(items) < 6: items.append(v)\nitems",
    "s = []\ns.extend(v % 2 for v in items if v % 2 not in s)\ns",
    "h = (v for v in items if v > 9)\nbool(h), isinstance(h, list), next(h, None)",
    "h = (i * j for i in items if i > 1 for j in range(i) if j)\nnext(h), list(h), list(h)",
    "t = 0\nfor v in (i * n for r in grid for i in r):\n  t += v\nt",
    "r = reversed(items)\nitems.append(9)\nlist(r)",
    "for u, v in zip(items, grid[0], strict=True):\n  if u == 1: return v",
    "for u, v in zip(items, grid[0], strict=True):\n  a[0] += u\n1",
    "list(zip(map(abs, items), filter(None, a), strict=True))",
    "list(zip(iter(items), iter(grid[0]), strict=True))",
    "list(enumerate(filter(None, [0, 2, 0, 3]), -1))",
    "list(itertools.accumulate(items, max, initial=n)), list(itertools.chain(items, "
    "(0.5,), range(2), a))",
    "list(zip(itertools.repeat(x), items)), list(itertools.repeat(1, -1))",
    "u, v, w = map(float, items)\nu2, *r = (k + 1 for k in items)\nu, v, w, u2, r",
    "it = map(abs, items)\n1 in it, list(it)",
    "max((v for v in items), key=lambda v: -v), min(map(abs, items)), "
    "math.prod(v for v in items), sum((v for v in items), 5)",
    "functools.reduce(lambda u, v: u * v, (v + 1 for v in items)), functools.reduce(max, [], 3)",
    "def f(k): return (v * k for v in items)\nlist(f(2)), list(f(3))",
    "it = (v for v in items) if n > 1 else iter(a)\nsum(it)",
    "[list(z) for z in map(zip, [items], [items])]",
    "len(v for v in items)",
    "it = iter(items)\nlist(it)\nitems.append(1)\nlist(it)",
    "list(np.ndenumerate(grid.T)), math.dist((1, 2), [4, 6])",
    "t = 0\nfor k in items:\n  h = (v * k for v in items)\n  t += sum(h)\nt",
    "it = a.flat\nsum(it), sum(it)",
    "np.sum(a.flat), len(grid.flat), grid.flat[n], list(a.flat), (a.flat == 1)",
    "grid.flat[3] = 7\n0",
    "def f(*r, k=1): return r, k\nf(*items, k=2), f(*(v for v in items)), f(*zip(items, a))",
]
LISTS = [
    "x in [nan, x], nan in [x], [nan] == [x], items.count(nan)",
    "sorted([(2, nan), (1, 0.5)]), sorted([x, 0.1], reverse=True)",
    "s = [v for v in items if v > 9]\nnp.sum(s), np.prod(s), a[s], a[:0] + s, np.shape(s)",
    "s = [True if n else 1 for _ in items]\na += s\na[s], grid[s, 1]",
    "a[0] == items, a[0] + items, a + range(3), a[0] * items",
    "np.take(a, [k % 2 for k in items]), np.searchsorted(items, 2), np.isin(a, items)",
    "s = [1 if n else 0.5 for _ in items]\na + s, np.add(a, s), np.concatenate([a, s]), "
    "np.sum(s), np.full(3, s)",
    "np.split(grid, 2, axis=1)",
    "u, v = np.split(grid, 2)\ns = np.split(grid, 2)\nu + v, s[1:], s + s, isinstance(s, "
    "list), [k.sum() for k in s], np.concatenate(s), len(s)",
    "sorted((3, 1, 2)), sorted(grid.shape, reverse=True), sorted(grid.shape)[0]",
    '"ab" < "b", "a" in "abc", "a" + "b" == "ab", len("abc"), "a,b".split(","), '
    '[c for c in "ab"], "x" if n else "y"',
]
NUMBERS = [
    "s = [1e16, x * 2, -1e16]\nsum(s), sum(v for v in s), sum([x, math.inf]), sum([x, a[0], x])",
    "(n > 1).real, +(n > 1)",
    "round(x*1e-18, 20), round(x * 3e20, -20), round(x, 400), round(x, -400)",
    "t = 0.0\nfor v in a[:n-2].astype(np.float32): t += v\nt / (n - 2)",
    "math.exp(x * 2000)",
    "(x * 2000) ** 200",
    "math.sin(x * math.inf)",
    "math.lgamma(n - 2)",
    "math.ldexp(x, 5000)",
    '"%d %5s|%-4d|%x" % (x + 2.2, n, n, n + 20)',
    'f"{n!r:>4} {x!s:>6} {n > 1} {(n, x)} {n > 1:d}"',
    "del n\ndel n\n1",
]
ARRAYS = [
    "np.clip(a, None, None)[0] = 9\nnp.zeros(a[1:])",
    "e = np.array([0, x, x, 2, nan])\n"
    "[(np.searchsorted(e, v), e.searchsorted(v, 'right')) for v in e]",
    "np.searchsorted(a[1:], x + 1), np.searchsorted(a[:0], n), np.searchsorted(grid[0], a)",
    "a[0] = nan\n1",
    "a[0] = np.int64(2**40 + n)\n1",
    "a[0] = x * 1e20\n1",
    "a.partition(1)\na",
    "np.array(x), np.asarray(n)",
    "a[..., 0] += 1\na[..., 1] * 2",
    "np.unravel_index(n, (2, 2))",
    "np.unravel_index(n + 5, (2, 2))",
    "np.linspace(np.float32(0), np.float32(1), 3), np.arange(np.float32(3))",
    "t = np.add(x, 1, out=(grid,))\nt",
    "a[[0, 0]] += 1\ngrid[grid > 5] *= 2\na[1:] = a[:-1]\n0",
    "np.add(items, 1, out=items)",
    "b = (grid.T * 2).copy()\nb.ravel()[1] = 99\nc = np.zeros_like(grid)\n"
    "c.reshape(-1)[2] = 1\nb, c",
    "np.where(x > 0, 1.0, 2.0), np.asarray(x).item(), np.asarray(x).shape, "
    "np.array(n).astype(float), float(np.array(x)), a[np.array(1)], np.array(x).sum()",
    "v = np.array(x) if n else x\nv, [np.array(n)]",
    "np.int8(x * 600)",
    "b = grid.T * 2\nb.ravel()[1] = 99\nb.T.ravel()[2] = 98\nb",
    "a[None][0, 1] = 5\na[[True, False, True]] = [7, 8]\na[None, [0]] = 1\n0",
    "np.linspace(0, 1, -n)",
    "grid.reshape(-n // 2, 6)",
    "grid.transpose(1, 0).shape, np.concatenate((grid, grid), -1).shape, "
    "np.concatenate(grid), np.concatenate([items, [x]])",
]
REFUSED = [
    ("t = 0\nfor v in (i * n for r in grid for i in r):\n  n += 1; t += v\nt", "n cannot change"),
    ("fs = []\nfs.extend((lambda: n,))\nn += 1\nfs[0]()", "n cannot change"),
    ("f = (lambda: lambda: n)()\nn += 1\nf()", "n cannot change"),
    ("(v for v in items)", "cannot return a generator"),
    ("nan in [nan]", "two NaNs"),
    ("(nan, 1) == (nan, 1)", "two NaNs"),
    ("sorted([3.0, nan, 1.0])", "sorts a NaN"),
    ("F = fractions.Fraction(1, 2)\n---\nx == F, F == x", "operators of a Fraction"),
    ("round(x * 1e-20, 25), round(x * 1e30, -25), round(x*1e-20, 20)", "22 digits"),
    ("b = a.copy()\nb.resize(2)\nb", "resize"),
    ("z = np.array(x)\nw = z\nz += 1\nw", "no dimensions"),
    ("v = a[0, ...]\nv += 1\na", "no dimensions"),
    ("v = a[..., 0]\na[0] = 9\nv + 1", "NumPy may give a view"),
    ("b = np.ascontiguousarray(grid[::n-1])\nb[0, 0] = 5\ngrid", "NumPy may give a view"),
    ("u, v = np.broadcast_arrays(grid, grid[0])\ngrid[0, 0] = 7\nv.sum()", "NumPy may give a view"),
    (
        "d = grid[0]\nfor _ in a:\n  grid[1, 1] += 1\n  x = d[1]\n  d = np.diagonal(grid)\nx",
        "NumPy may give a view",
    ),
    ("np.arange(0, 3, x, dtype=int)", "float dtype"),
    ('f"{items} {a}"', "text of a list"),
    ("fs = [[lambda: j for j in range(k)] for k in (1, 3)]\nfs[0][0]()", "outlives"),
    ("D = {1: 2}\n---\n[k for k in D]", "cannot be iterated"),
    ("M = np.ma.array([1., 2.], mask=[0, 1])\n---\nM.sum()", "MaskedArray"),
    (
        "class P:\n  c = 0\n  def __getattr__(self, _): self.c += 1; return self.c\nO = P()\n"
        "---\nO.p - O.p",
        "code computes the attribute p",
    ),
    (
        "class N(typing.NamedTuple):\n  u: int\n  def __add__(self, o): return 0\n---\nN(n) + N(n)",
        "its own __add__",
    ),
    ("class F(float):\n  def __add__(self, k): return 9\nV = F(1)\n---\nV + n", "its own __add__"),
]


@pytest.mark.parametrize("text", [*ITERATORS, *LISTS, *NUMBERS, *ARRAYS])
def test_a_snippet_agrees_with_python(text):
    function = snippet(text)
    assert_agrees(front_end_only(function), function, snippet_arguments)


@pytest.mark.parametrize(("text", "cause"), REFUSED)
def test_what_cannot_agree_is_refused_at_its_line(text, cause):
    function = snippet(text)
    function(*snippet_arguments())
    with pytest.raises(eqsat.Error, match=rf"(?s)>:\d+:\d+: .*{cause}"):
        front_end_only(function)(*snippet_arguments())
