"""The statements that programs are made of, filed by the feature that they try.

A placeholder in lower case is a name that exists, and one in capitals is a new name. Every new
name is returned, so no error in it is one whose value nothing uses. A digit after a placeholder
asks for a separate draw.

    $vec    an array as long as `a`       $num    a small number
    $mat    a matrix whose rows are so    $OUT    a value that no later statement reads
    $arr    an array of any shape         $ROUGH  the same, and it may differ by rounding
    $k      a small literal               $cond   a condition     $do  a statement with an effect

What later statements read stays a small multiple of a power of two, so that sums are exact in any
order. A reduction is followed by `- 1`, since the sign of a zero that it gives is not promised.
`np.fmin(abs(...), 99)` fits every dtype, since the cast of a float that does not is unspecified.
"""

ON_ARGUMENTS = ["n > 1", "n % 2", "x < 1", "len(a) > 3"]
ON_DATA = ["$vec5.sum() > 0", "$vec5[0] > 0", "($arr5 > 2).any()"]

WRITES = [
    "$arr += $k",
    "$arr *= 2",
    "$arr[...] = $k",
    "$arr[$arr > 1] = 0",
    "$vec -= $vec2",
    "$vec[0] = n",
    "$vec[-1] += 1",
    "$vec[1:] = $vec[:-1]",
    "$vec[1:] += $vec2[:-1]",
    "$vec[:n] = $k",
    "$vec[:] = np.fmin(abs($vec2[::-1]), 99)",
    "$mat[0] += $vec",
    "np.add($vec, $k, out=$vec2)",
]

ARITHMETIC = [
    "$VEC = $vec + $vec2",
    "$VEC = $vec * $k - $vec2",
    "$VEC = np.where($vec > 0, $vec2, $k)",
    "$VEC = np.maximum($vec, $k)",
    "$VEC = $mat.sum(axis=0) - 1",
    "$MAT = $mat - $vec",
    "$MAT = $mat * 2",
    "$NUM = $arr.sum() - 1",
    "$NUM = $vec.max() - 1",
    "$OUT = $vec * $num",
    "$OUT = $arr + x",
]

SHARED = {
    "products": [
        "$OUT = $mat @ $vec",
        "$OUT = $vec * $vec2",
        "$OUT = np.outer($vec, $vec2)",
        "$OUT = np.repeat($vec.sum(), 2, axis=0)",
        "$OUT = $vec.argmax()",
        "$ROUGH = np.tanh($arr * 0.5)",
        "$ROUGH = $arr.mean()",
    ],
    "gathers": [
        "$VEC = $vec[($vec2 > 0) * (len(a) - 1)]",
        "$ARR = $mat[:, [-1, 0]]",
        "$ARR = $mat[:, [-1, 0]]\n$ARR2 = $ARR.ravel()\n$ARR2 += 1",
        "$ARR = $mat[[0, 0]]",
        "$ARR = $vec[$vec2 > 0]",
        "$NUM = $vec[$vec2 > 0].sum() - 1",
        "$vec[[0, -1]] += 1",
        "$vec[$vec2 < 0] = n",
    ],
    "external calls": [
        "$VEC = np.sort($vec)",
        "$MAT = np.sort($mat, axis=0)",
        "$VEC = np.cumsum($vec)",
        "$VEC = np.roll($vec, n)",
        "$OUT = np.median($vec)",
        "$OUT = np.unique($vec)",
        "$ROUGH = np.linalg.norm($vec)",
        "$ROUGH = np.linalg.solve(np.eye(len(a)) * n, $vec)",
        "$vec.sort()",
    ],
    "sizes": [
        "$ARR = np.resize($vec, n)",
        "$NUM = np.resize($vec, n).sum() - 1",
        "$OUT = np.histogram($vec, n + 1, (-8, 8))[0]",
        "$OUT = np.vander($vec, n)",
        "$ROUGH = np.logspace(0, 2, n)",
        "$ARR = np.repeat($vec, n)",
        "$ARR = np.zeros(n) + $num",
    ],
    "views": [
        "$ARR = $vec[1:]",
        "$ARR = $vec[::2]\n$ARR += 1",
        "$ARR = $vec[:n]",
        "$VEC = $vec[::-1]",
        "$VEC = $mat[-1]",
        "$ARR = $mat.T",
        "$ARR = $mat[:, :n]",
        "$ARR = $vec[:, None]",
        "$OUT = $mat.diagonal()",
        "$OUT = np.broadcast_to($vec, (2, len(a)))",
        "$OUT = $vec[..., 0]",
        "$OUT = [$vec[:2], $vec]",
    ],
    "layouts": [
        "$ARR = $arr.ravel()",
        "$ARR = $arr.reshape(-1)\n$ARR += 1",
        "$ARR = $mat.T.ravel()\n$ARR[:2] = $k",
        "$mat[:, :n].ravel()[:] = $k",
        "$ARR = $mat.reshape(len(a), len($mat))",
        "$ARR = np.ascontiguousarray($arr)",
        "$ARR = $mat.ravel('K')",
        "$MAT = $mat.copy()",
        "$ARR = $mat.T + 1",
        "$MAT = np.zeros_like($mat)",
    ],
    "identity": [
        "$OUT = a is b",
        "$OUT = $vec is $vec2",
        "if a is not b:\n    $do",
        "$VEC = $vec",
        "$VEC = np.asarray($vec)",
        "$VEC = $vec.astype(np.float64, copy=False)",
        "$VEC = $vec if $cond else $vec2",
        "$VEC = $vec + 0\n$VEC2 = $vec + 0",
    ],
    "stores": [
        "$vec[0] = $vec2[-1]",
        "$vec[-1] = $num",
        "$vec[0] = x",
        "$vec[0] = n * 50",
        "$OUT = np.zeros(2, np.int64)\n$OUT[0] = $vec[0]",
        "$OUT = np.zeros(2, np.int32)\n$OUT[1] = int($vec[0]) * 2**30",
        "$OUT = np.zeros(len(a), np.int8)\nfor i in range(len(a)):\n    $OUT[i] = $vec[i] * 40",
        "for i in range(len(a)):\n    $vec[i] = $vec2[i] + 1",
    ],
    "scalars": [
        "$NUM = float($vec[0])",
        "$NUM = int($arr.sum())",
        "$NUM = $vec[-1].item()",
        "$OUT = float($vec.sum()) / float($vec2[0])",
        "$OUT = 7 // int($vec[0])",
        "$OUT = x % float($vec[-1])",
        "$OUT = int($vec[0]) * 2**62",
        "$OUT = max($vec.min(), 1) * 30",
        "$OUT = min($num, $vec[0], 1.5)",
        "$OUT = round(float($vec[0]))",
        "$OUT = math.sqrt($vec[0] + 3)",
        "$ROUGH = math.log(float($vec[-1]) + 3)",
        "$ROUGH = math.exp(float($vec[0]) * 256)",
        "$ROUGH = np.zeros(len(a))\nfor i in range(len(a)):\n"
        "    $ROUGH[i] = math.exp(float($vec[i]) * 200)",
    ],
    "varying dtypes": [
        "$VEC = $vec\nif $cond:\n    $VEC = $VEC / 2",
        "$VEC = np.fmin(abs($vec), 99)\nif $cond:\n    $VEC = $VEC / 2\n$vec2[:] = $VEC",
        "$NUM = $vec[0] if $cond else $k",
        "$NUM = 0\nfor i in range(n):\n    $NUM += $vec[0]",
        "$VEC = $vec > 0\nfor i in range(n):\n    $VEC = $VEC + $k\n$VEC = $VEC * 1",
    ],
    "control flow": [
        "if $cond:\n    $do",
        "if $cond:\n    $do\nelse:\n    $do2",
        "for i in range(n):\n    $do",
        "for row in $mat:\n    row += $k",
        "for i in range(1, len(a)):\n    $vec[i] += $vec[i - 1]",
        "for i in range(3):\n    if $cond:\n        break\n    $do",
        "$NUM = 0\nwhile $NUM < 3 and $cond:\n    $do\n    $NUM += 1",
    ],
    "exceptions": [
        "$do\nassert $arr.sum() < 6, 'too large'",
        "$do\nassert n != 3",
        "$do\nif n > 2 and $cond:\n    raise ValueError('no good', n)",
        "$do\nif $vec[0] > 3:\n    raise Halt(f'stopped at {n}')",
        "$do\n$NUM = $vec[n]",
        "$do\n$vec[n] = $k",
        "$do\n$OUT = $vec[np.arange(2) * n]",
        "$OUT = np.zeros(len(a))\nfor i in range(len(a)):\n"
        "    $vec[i] = $k\n    $OUT[i] = 1 / (i - 2 * n - 1)",
    ],
    "helpers": [
        "$VEC = doubled($vec)",
        "bump($arr, $k)",
        "$ARR = tail($vec)",
        "$OUT = $vec * first_scale()",
        "$NUM = cached_square(n)",
        "$OUT = $vec * config.scale",
        "$OUT = Mode.FAST if $cond else Mode.SLOW",
        "$OUT = $vec * Mode.FAST",
        "$OUT = Colour.RED if $cond else Colour.BLUE",
    ],
    "lists": [
        "items.append(n)",
        "items.append($vec[0])",
        "items.append($vec[1:])",
        "items[0] += 1",
        "items.reverse()",
        "$OUT = items.pop()",
        "$OUT = items",
        "$NUM = len(items)",
    ],
    "outside arrays": [
        "table[0] += n",
        "table[:2] = $vec.sum() - 1",
        "$NUM = table.sum() - 1",
        "$OUT = table[1:]",
        "$OUT = table",
        "$OUT = $vec is table",
        "$OUT = $vec + offset",
    ],
}

ONLY_SCRIPT = {
    "loops on data": [
        "for i in range(len(a)):\n    if $vec[i] > 0:\n        $vec2[i] += 1",
        "$NUM = -1\nfor value in $vec:\n    if value > $NUM:\n        $NUM = value",
        "$OUT = [value for value in $vec if value > 0]",
        "$OUT = 0\nwhile $OUT < len(a) and $vec[$OUT] < 3:\n    $OUT += 1",
        "for i in range(len(a)):\n    assert $vec[i] != 4, 'a four'\n    $vec2[i] = $k",
    ],
}

ONLY_JIT = {
    "output": [
        "print('step')",
        "print(n, x)",
        "print($vec)",
        "print(f'total {$arr.sum() - 1:.1f}')",
        "$OUT = f'{$vec[0]} of {len(a)}'",
        "$OUT = len(str($vec[0]))",
        "logger.info('first %s', $vec[0])",
        "logger.warning('size %d', len(a))",
        "stream.write(f'{$num};')",
    ],
    "counters": [
        "global calls\ncalls += 1",
        "global total\ntotal = total + ($vec.sum() - 1)",
        "global latest\nlatest = $vec[1:]",
        "global scratch\nscratch = $vec + 1\n$OUT = scratch * 2\ndel scratch",
        "nonlocal count\ncount += len(a)",
        "nonlocal count\ncount += 1\n$NUM = count",
        "tally['calls'] += 1",
    ],
    "containers": [
        "history.append(n)",
        "history.append('called')",
        "history.append($arr)",
        "history.append(float($vec[0]))",
        "$NUM = len(history)",
        "recent.append($vec.sum() - 1)",
        "registry[n] = $vec[:2]",
        "registry.setdefault('first', $vec + 1)",
        "registry['spare'] = n\ndel registry['spare']",
        "$OUT = registry.pop('spare', None)",
        "seen.add(n)",
    ],
    "callbacks": [
        "notify($num)",
        "notify($vec)",
        "$VEC = hooks[0]($vec)",
        "model.record($vec.sum() - 1)",
    ],
    "attributes": [
        "model.steps += 1",
        "model.weights += n",
        "model.weights = model.weights + ($vec.sum() - 1)",
        "model.part = model.weights[:2]",
        "model.weights = np.zeros(3)\nmodel.part = model.weights[1:]",
        "model.part = $arr",
        "Model.made += 1",
        "$NUM = model.ticket",
        "model.level = $num",
        "$OUT = model.weights",
        "config.last = $vec[0]",
    ],
    "handlers": [
        "try:\n    $do\n    $NUM = $vec[n + 1]\nexcept IndexError:\n    $NUM = -1",
        "try:\n    $OUT = 1 / float($vec[0])\nexcept ZeroDivisionError:\n    $OUT = None\n    $do",
        "try:\n    $OUT = $vec[n]\nfinally:\n    $do",
        "try:\n    $do\n    assert $cond\nexcept AssertionError:\n    $do2",
        "with contextlib.suppress(IndexError):\n    $vec[n + 1] = 0\n    $do",
    ],
    "errstate": [
        "with np.errstate(divide='raise'):\n    $OUT = 1 / ($vec + 3)",
        "with np.errstate(all='ignore'):\n    $OUT = np.sqrt($vec * 1.0)",
        "try:\n    with np.errstate(over='raise'):\n        $ROUGH = np.exp($vec * 256.0)\n"
        "except FloatingPointError:\n    $ROUGH = -1.0",
        "$do\n$OUT = 1 / ($vec + 2)",
    ],
    "random numbers": [
        "$VEC = $vec + rng.integers(0, 4, len(a))",
        "$OUT = rng.random()",
        "$OUT = $vec * np.random.default_rng(n).random()",
    ],
}

# These take the place of `$do` too, so that the effect is also tried in loops and before errors.
EFFECTS = {
    "lists": ["items.append(n)"],
    "outside arrays": ["table[0] += 1"],
    "output": ["print('here', n)"],
    "counters": ["tally['calls'] += 1"],
    "containers": ["history.append(n)"],
    "attributes": ["model.steps += 1"],
}

FEATURES = {"jit": SHARED | ONLY_JIT, "script": SHARED | ONLY_SCRIPT}
