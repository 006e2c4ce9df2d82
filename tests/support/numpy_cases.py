"""NumPy code for every row of the table in docs/jit.md. A case's names say what it is given."""

import ast

import numpy as np


def operands(n=6, m=4):
    """x and y are n by m, v has n elements, w has m, s is square and t has three axes."""
    rng = np.random.default_rng(n)
    holes = rng.normal(size=(n, m))
    holes[rng.random((n, m)) < 0.3] = np.nan
    return {
        "x": rng.normal(size=(n, m)),
        "y": rng.normal(size=(n, m)).astype(np.float32),
        "v": rng.normal(size=n),
        "w": rng.normal(size=m),
        "s": rng.normal(size=(n, n)) + 4 * np.eye(n),
        "t": rng.normal(size=(n, 3, m)),
        "h": holes,
        "q": rng.normal(size=(n, m)).astype(np.float16),
        "i": rng.integers(-9, 9, (n, m)).astype(np.int32),
        "u": rng.integers(0, 256, (n, m)).astype(np.uint8),
        "b": rng.random((n, m)) < 0.5,
        "k": rng.integers(-m, m, n),
        "z": np.array(1.5),
        "c": 0.75,
    }


def function_of(case):
    """The function for a case, and the names of its operands. `;` parts its statements."""
    mentioned = {node.id for node in ast.walk(ast.parse(case)) if isinstance(node, ast.Name)}
    names = [name for name in operands() if name in mentioned]
    *statements, result = case.split("; ")
    body = "".join(f"    {line}\n" for line in [*statements, f"return {result}"])
    scope = {"np": np}
    exec(f"def case({', '.join(names)}):\n{body}", scope)
    return scope["case"], names


def _lines(text):
    return text.strip().splitlines()


LOWERED = _lines("""
min(u.max(), 300), max(-1, u.min()), sum(v), sum(u[0]), sum(b[0], 0.5)
min(k), max(h[:, 0]), min(h[:, 1]), any(v > 0), all(v > 0)
int(max(u.max(), 300)), u < int(u[0, 0]) + 256
int(u.sum()) * 3 // 2, (u.astype(np.uint64) << 56).max().item(), np.array([int(u.sum()), 1])
np.convolve(v, [np.inf, 1, np.nan]), np.convolve(h[0], v, "same"), np.convolve(b[0], b[1])
np.where(x > 0, x, 0), np.where(b, y, 0.5), np.where(i, u, 7), np.where(b, 1, 2.0)
np.where(v[:, None] > 0, w, x), np.where(z > 0, z, 1), np.where(b, c, y)
np.select([x > 1, x > 0], [x, y], -1.0), np.select([b], [i])
np.clip(x, -0.5, 0.5), y.clip(0, None), np.clip(i, 0.5, 3), np.clip(h, w, 2)
np.clip(y, -c, c), y.clip(max=0), np.clip(i, -2, 2, out=i)
np.round(x, 2), y.round(), np.around(i, -1), np.round(i), np.fix(x), round(x.sum(), 3)
np.nan_to_num(h), np.nan_to_num(y / 0, posinf=9), np.nan_to_num(i), np.nan_to_num(h, False, 2.0)
np.isclose(x, x + 1e-9), np.isclose(h, h, equal_nan=True), np.allclose(x, y), np.array_equal(i, i)
np.sinc(x), np.polyval([1, 2.5, 3], y), np.polyval(w, v), np.isposinf(x / 0), np.isneginf(x / 0)
x.real, x.imag, x.conj(), +x, -y, abs(i), ~u, divmod(i, 3), divmod(7.5, x)
x.astype(np.float32), i.astype(bool), (x * 9).astype(int), u.astype("int8"), np.float32(x)
y.view(np.uint32), u.view(np.int8), b.view(np.uint8), x.view(), x.copy(), np.copy(y), x.flatten()
b ** 2, x ** 2, i ** 3, abs(y) ** 0.5, 2 ** y, y ** -1, 2.0 ** i, abs(x) ** c
u < 300, u == -1, -1 < u, i.astype(np.int64) < u.astype(np.uint64), b < b.T.T, b + b, b * c
np.add(y, i, dtype=np.float64), np.multiply(x, 2, out=y), np.add(x, 1, out=x, where=b)
np.add.reduce(x), np.maximum.reduce([x, y]), np.minimum.accumulate(x, 1), np.subtract.outer(v, w)
np.logical_and.reduce(x > -1, axis=1), np.logical_or.accumulate(b), np.multiply.reduce(i, None)
x.sum(), y.sum(0), np.sum(u, axis=-1, keepdims=True), b.sum(), t.sum((0, 2)), z.sum(), q.sum(0)
u.sum(dtype=np.uint8), x.sum(where=b), x.sum(1, initial=2), x.sum(()), np.sum([v, v], axis=0)
x.prod(0), i.prod(), np.prod(x.shape), x.sum(0, out=w), np.mean(x, 1, None, v)
x.mean(), y.mean(1), u.mean(0), b.mean(), q.mean(), t.mean((0, 1), keepdims=True), x.mean(where=b)
x.var(), y.var(0, ddof=1), np.std(i, axis=1), t.std(-1, keepdims=True), y.std(dtype=np.float64)
x.min(), h.max(0), np.amax(u, 1, keepdims=True), b.max(), np.ptp(x, 0), x.max(where=b, initial=-1)
x.argmax(), h.argmin(0), np.argmax(i, -1, keepdims=True), b.argmax(1), x.argmin(keepdims=True)
b.any(), b.all(0), np.any(i, 1), np.all(x > -9, keepdims=True), np.count_nonzero(i, axis=0)
x.cumsum(), y.cumsum(1), np.cumsum(u, 0), b.cumsum(), np.cumprod(x, 0), z.cumsum()
np.nansum(h), np.nanmean(h, 0), np.nanvar(h), np.nanstd(h, axis=1, ddof=1), np.nanprod(h, 1)
np.nanmin(h), np.nanmax(h, 1), np.nancumsum(h, 0), np.nancumprod(h), np.nanmax(i), np.nanmean(i)
np.average(x), np.average(x, 1, abs(w)), np.average(i, weights=u), np.average(y, 0, keepdims=True)
np.linalg.norm(x), np.linalg.norm(y, axis=1, keepdims=True), np.linalg.norm(i), np.linalg.norm(t)
[np.linalg.norm(v, p) for p in (0, 1, 2, 3, np.inf, -np.inf)], np.linalg.vector_norm(t, axis=1)
[np.linalg.norm(x, p) for p in ("fro", 1, -1, np.inf)]
np.diff(v), np.diff(x, 2, 0), np.diff(b), np.diff(u, prepend=0), np.diff(v, append=v[:1])
np.gradient(v), np.gradient(y, 0.5), np.gradient(i, c, axis=0)
np.trapezoid(v), np.trapezoid(x, w), np.trapezoid(x, dx=c, axis=0)
x.reshape(-1), x.reshape(2, -1), np.reshape(t, (-1, 3), order="F"), x.ravel(), x.T.ravel("F")
x.T, t.transpose(1, 0, 2), np.transpose(t, [2, 0, 1]), t.swapaxes(0, -1), t.mT, z.T
np.moveaxis(t, 0, -1), np.moveaxis(t, [0, 1], [2, 0]), np.rollaxis(t, 2), np.rollaxis(t, 0, 3)
x[:, :1].squeeze(1), np.squeeze(x[None]), np.expand_dims(x, (0, -1)), np.atleast_2d(v)
np.atleast_1d(z), np.atleast_3d(v, x), np.broadcast_to(w, x.shape), np.broadcast_arrays(x, w)
np.flip(x), np.flip(t, 1), np.flipud(x), np.fliplr(x), [np.rot90(x, r) for r in range(4)]
np.split(x, 2, 1), np.array_split(v, 4), np.split(v, [1, 3]), np.hsplit(x, 2), np.vsplit(x, [2])
np.dsplit(t, 2), np.meshgrid(v, w), np.meshgrid(v, w, indexing="ij", sparse=True)
np.lib.stride_tricks.sliding_window_view(v, 3).mean(-1)
np.lib.stride_tricks.sliding_window_view(x, (2, 3))
x[1], x[-1, 2], x[1:-1, ::2], x[::-1], x[4:1:-2], x[None, ..., None], t[..., 0], x[3:1], x[:99]
z[()], z[...], z[None], x[0, 0, ...], x[-99:2], v[::-3], x.sum()[None]
w[k], x[:, k], x[k, k], x[[0, 2]], t[k, :, k], t[:, [0, 1], [1, 2]], t[0, :, k], x[k[:, None], k]
x[np.arange(len(k)), k], v[v.argmax()], x[v.argmin()], x[:, k[0]], x[k, None], t[k, ..., 0]
x[:, np.array([True, False, True, True])], x[np.ix_([0, 1], [1, 2])], np.array([1.5, 2, 3, 4])[k]
np.take(x, k), x.take(k, 1), np.take(w, k * 3, mode="wrap"), np.take(w, k * 3, mode="clip")
np.take_along_axis(x, x.argmax(1)[:, None], 1)
x[b].sum(), x[b].mean(), (x[b] * y[b]).std(), x[v > 0].sum(0), len(x[b]), x[v > 0, 1].sum()
x[b], x[v > 0] * w, np.sqrt(x[x > 0]), x[v > 0][:, 1:].sum(1), x[b].size
np.concatenate([x, y]), np.concatenate((x, i, u), axis=-1), np.concatenate([x, v], axis=None)
np.stack([x, y], -1), np.vstack([x, w]), np.hstack([v, w, 1]), np.dstack([x, y]), np.append(v, 1)
np.column_stack([v, x]), np.r_[v, 0, w], np.c_[x, v], np.array([x.sum(), 1]), np.array([v, v])
np.pad(x, 1), np.pad(i, ((1, 0), (2, 3)), constant_values=((7, 8), (5, 6))), np.pad(v, (0, 2))
[np.pad(x, (2, 3), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
np.roll(v, 1), np.roll(x, -1, 0), np.roll(x, (1, 7), (0, 1)), np.roll(x, 5), np.roll(v, 0)
np.tile(v, 2), np.tile(x, (2, 1, 3)), np.repeat(v, 3), x.repeat(2, 0), np.repeat(w, [1, 0, 2, 1])
np.delete(v, -1), np.arange(True), x.__array_namespace__().exp(x)
np.delete(x, 1, 1), np.delete(w, [0, 2]), np.insert(v, 0, 0), np.insert(x, -1, v, axis=1)
np.piecewise(x, [x < 0, x > 1], [lambda e: -e, 1, np.sqrt]), w[i[(i >= 0) & (i < 4)]].sum()
np.zeros_like(x), np.ones_like(i, float), np.full_like(u, 7), np.zeros_like(x, shape=3)
np.zeros(x.shape), np.ones(len(v), int), np.full((2, len(w)), w), np.full(3, c), np.zeros(())
np.arange(len(v)), np.arange(2, x.size, 3), np.arange(9, 0, -2, np.int8), np.arange(0, c, 0.1)
np.linspace(0, 1, len(v)), np.linspace(v[0], c, 5, endpoint=False), np.linspace(0, 1, 4) * w
np.eye(len(v)), np.eye(2, 4, 1, int), np.identity(3), np.tri(3), np.tril(x), np.triu(t, 1)
np.diag(v), np.diag(w, -1), np.diag(s, 1), np.indices(x.shape)
np.asarray(x) + 1, np.asarray(i, float), np.array(y, ndmin=3), np.ascontiguousarray(x.T)
x @ w, v @ x, x.T @ y, v @ v, t @ x.T, i @ u.T, b @ b.T, q @ q.T, np.matmul(t[:, None], t.mT)
np.dot(x, w), v.dot(v), np.dot(2, i), np.dot(x[:, :3], t), np.vdot(x, y), np.inner(x, t)
np.outer(v, x), np.tensordot(x, y), np.tensordot(t, x, ([0], [0])), np.vecdot(x, w), np.kron(x, w)
np.einsum("ij,kj->ik", x, y), np.einsum("ii", s), np.einsum("ii->i", s), np.einsum("ji", x)
np.einsum("ij,ij->i", x, y), np.einsum("i,j", v, w), np.einsum("...j,j", t, w), np.einsum("ij->", u)
np.einsum("aij,akj->aik", t, t), np.einsum("i,ij,j", v, x, w, optimize=True) + 0
np.einsum("aij,bj->bia", t, x), np.einsum("ij,ij,ij->j", x, y, i), np.einsum("ij,j->", b, b[0])
np.trace(s), x.trace(1), np.trace(t, 0, 1, 2), u.trace(), x.diagonal(-1), np.diagonal(t, 0, 0, 2)
np.cross(x[:, :3], w[1:]), [np.linalg.matrix_power(s, n) for n in (5, 1, 0, -2)]
np.linalg.solve(s, v) * 2, np.linalg.inv(s), np.linalg.det(s), np.linalg.cholesky(s @ s.T)
np.linalg.solve(s, y), np.linalg.solve(s[None], i), np.linalg.cholesky(s @ s.T, upper=True)
np.kron(x, y), np.kron(b, b), np.kron(u, 2), np.kron(x.T, i.T), np.diagflat(x), np.diagflat(v, -1)
[np.convolve(v, w[:taps], mode) for mode in ("full", "same", "valid") for taps in (2, 3)]
np.correlate(v, [1, 2, 4]), np.correlate(v, w[:2], "same"), np.convolve([1, 2], v)
float(x.sum()) * y, int(i.sum()), x.item((0, 1)), max(x.std(), 1e-8), min(w), sum(w), w.tolist()
np.ndim(x), np.shape(x), np.size(x), x.nbytes, np.result_type(y, 1.0), np.isscalar(x.sum())
""")

MUTATING = _lines("""
x.clip(0, 1, x); w.flat = 2; v.flat = [1, 2]; None
x += y; x *= 2; y -= x; i //= 2; u <<= 1; b ^= True; x
r = x.copy(); r[1:-1, 1:] = 0; r[0] = w; r[:, ::2] += y[:, 1::2]; r[-1, -1] = c; r
v[1:] += v[:-1]; v[:-1] = v[1:]; v[::-1] = v; None
s += s.T; np.subtract(s, s[::-1], out=s)
r = x.T; r[0] = 1; x[1] = 2; r * 1
r = x.reshape(-1); r[::3] = 7; p = x.T.reshape(-1); p[0] = 9; x[::2].ravel()[0] = 5; p
r = x.T + 1; p = r.reshape(-1); p[1] = 0; e = r.T.reshape(-1); e[2] = 5; r
r = x[1:][:, 1:][::2]; p = x + 0; r *= 3; (p, r + 0)
r = x[0, 0]; x[0, 0] = 5; r += 1; r
x[x > 0] = 0; y[b] *= 2; i[v > 0] = 3; u[:, w > 0] = 1; t[v > 0, 1] = w; h[np.isnan(h)] = c; None
r = np.zeros_like(x); r[b] = np.exp(x[b]) + y[b]; r[~b] = -1; r
r = np.zeros(x.shape); r[:, 1:] = x[:, :-1]; r += y; r
r = np.empty((2, len(v)), np.float32); r[0], r[1] = v, -v; r
r = np.arange(4); r[1:] = i[0, 1:]; p = np.array([1.0, 2.0]); p[0] = v.sum(); (r, p)
v[v.argmax()] = 0; r = x[k[0]]; r += 1; x[1, k[1]] -= 2; None
np.copyto(x, y, where=b); np.putmask(i, b, 0); y.fill(2); np.fill_diagonal(s, v); None
z += 1; z[...] *= 2; np.matmul(s, v, out=v)
y.view(np.int32)[0] &= 0x7FFFFFFF; np.split(x, 2, 1)[1][:] = 0; np.flip(v)[0] = 3; None
np.asarray(x)[0] = 1; np.array(x)[1] = 2; x.astype(float, copy=False)[2] = 3; x[[0]][0] = 4; None
s.flat[:: len(s) + 1] += 1; r, p = np.mgrid[:2, :4]; r += i[:2]; (r, np.mean(x, out=None))
r = x.flat[1:]; r[0] = 9; r
i[0] = 2.7; u[1] = i[1]; b[2] = x[2]; x[:] = np.ones((1, 1, 4)); None
""")

EXTERNAL = _lines("""
np.dot(2, x), np.inner(v, -0.0)
np.block([[x, x * 2], [x + 1, x]]), np.block([[x.T, x.T]]), np.block([v, v]), np.block([[x, x > 0]])
np.sort(x * 2, axis=0) + 1, np.argsort(v), np.partition(v, 2)[2], np.searchsorted(np.sort(v), w)
np.median(x), np.median(x, 0), np.percentile(v, [25, 75]), np.quantile(x, c), np.nanmedian(h)
np.linalg.eigh(s + s.T).eigenvalues, np.linalg.svd(x, full_matrices=False), np.linalg.slogdet(s)
np.linalg.qr(x), np.linalg.pinv(x), np.linalg.norm(x, 2), np.linalg.multi_dot([s, x, w])
np.interp(v, [-1, 0, 1], w[:3]), np.cov(x.T), np.corrcoef(v, v**2), np.digitize(v, [-1, 0, 1])
np.histogram(x, 5, (-2, 2)), np.isin(i, k), np.polyfit(v, v**3, 1)
np.spacing(x), np.frexp(y), np.bitwise_xor.reduce(u), np.pad(v, 2, "mean")
np.abs(np.fft.rfft(v)) ** 2, np.fft.fft2(x).real, np.fft.fft(y), np.angle(np.fft.fft(v))[1]
np.fft.irfft(np.fft.rfft(v) * np.fft.rfft(v**2).conj(), len(v)), np.fft.rfftfreq(len(v))
r = np.fft.rfft(v); r[2:] = 0; r[:1] *= 2; r *= 1j; np.fft.irfft(r)
np.unravel_index(x.argmax(0), x.shape), np.logaddexp.reduce(x), x.ravel("K")
np.linalg.lstsq(x, v), np.linalg.lstsq(x * [1, 1, 0, 0], y)[:3], np.einsum(x, [0, 1], w, [1])
np.fft.ifft(1j * np.fft.fftfreq(len(v)) * np.fft.fft(v)).real
np.correlate(w[:2], v, "same"), np.convolve(v, np.ones(40)), np.pad(w, 5, "reflect")
x[b].max(), np.median(x[b]), np.percentile(x[b], 30)
r = np.zeros_like(x); r[np.arange(len(k)), k] = 1; np.add.at(w, k, v); v.sort(); r
x[k, k] += 1; np.put(v, [0, 1], 5); y[:, [0, 2]] = x[:, :2]; None
""")

STAGED = _lines("""
np.unique(i // 2), np.unique(k, return_inverse=True, return_counts=True), np.unique_counts(u).counts
np.bincount(k % 4), np.bincount(u[0], w, minlength=4) * 2, np.histogram(x**3, "auto")
x[np.where(x > 0)] * 2, np.where(v > 0)[0], np.argwhere(b), w[np.flatnonzero(w > v[0])]
r = np.nonzero(x < y); x[r] = y[r]; r[0][:1] = 0; r
x[:, w > v[0]].sum(1), x[b].cumsum(), np.sort(x[b])[-2:], x[b] @ y[b], x[b][0], list(v[v > 1])
r = x[b]; p = r; r += 1; r.sort(); p *= 2; x[b] = r; (r, p + x[b], np.average(x[b], weights=y[b]))
r = x[v > 0]; p = r[:, 1:]; p += 1; r[0] = 5; (r, p, np.abs(np.fft.fft(x[b])))
i[i > 0] ** i[i > 0], x[b].sum(where=x[b] > 0), v[:0][k[k > 9]], x[b] + np.arange(b.sum())
v[: v.argmax()], np.zeros(k.max() + 9), np.eye(abs(k).max() + 1)[k], np.roll(v, k[0])
np.repeat(v, abs(k)), np.delete(v, v.argmax()), np.insert(v, v.argmin(), 0), np.arange(abs(k[0]))
np.arange(0, 3, abs(w).max() / 4), np.arange(0, 3, c, np.float32), np.histogram(v, abs(k[0]) + 1)
r = np.trim_zeros(v).copy(); r[0] = 7; (r, np.emath.sqrt(v), np.emath.sqrt(v * v))
abs(np.linalg.eigvals(s)).max(), np.linalg.eig(s + s.T).eigenvectors.real ** 2, np.roots(w)
""")

FAILING = _lines("""
u + (int(u[0, 0]) + 256)
int(k[0]) // (int(k[1]) * 0)
x[b] + x[b][:2]
x + v
x @ x
x.reshape(5, 5)
x.sum(2)
x[9]
x[0, 0, 0]
x[x]
x[:, ::0]
x[v[1:] > 0]
x[[0, 1], [0, 1, 2]]
u + 300
b - b
x & 1
i += x; i
i ** -1
x[:0].max()
x[:0].argmax(0)
np.concatenate([x, v])
np.concatenate([x, x.T])
np.stack([v, w])
x.transpose(0)
x.squeeze(0)
x[0] = v; x
u[0] = 300; u
np.add(x, x, out=w)
np.broadcast_to(w, (2, 4))[0] = 1; w
x.sum()[()] = 1; x
np.zeros(-len(v))
len(z)
np.split(v, 4)
np.einsum("ij,ij", x, x.T)
np.einsum("ijk", x)
np.sum(x, nonsense=1)
x.astype(int, casting="safe")
np.linalg.inv(x)
""")

# NumPy 2.0 refuses a bound that the dtype cannot hold, and later versions drop it.
(FAILING if np.lib.NumpyVersion(np.__version__) < "2.1.0" else LOWERED).extend(
    ["np.clip(u, -5, 300)", "np.clip(u, int(k[0]) - 9, int(k[0]) + 300)"]
)
