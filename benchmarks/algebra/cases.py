"""Tensor expressions with a known cheaper form, by the kind of rewrite that finds it.

`CASES` maps a name to the formula as written, its hand form, and a function that makes their
arguments from a random generator. The prefix of a name is its kind. All numbers are float64.
"""

import numpy as np
import scipy.linalg as sla

CASES = {}


def normal(*shapes):
    return lambda rng: tuple(map(rng.standard_normal, shapes))


def regular(n, *shapes):
    """A well-conditioned n by n matrix, then normal arrays."""
    shift = 3 * np.sqrt(n) * np.eye(n)
    return lambda rng: (rng.standard_normal((n, n)) + shift, *normal(*shapes)(rng))


def positive(*shapes):
    return lambda rng: tuple(rng.uniform(0.5, 1.5, s) for s in shapes)


def case(name, as_written, by_hand, make_inputs):
    CASES[name] = (as_written, by_hand, make_inputs)


N = 700
M, V = (N, N), (N,)
B2, BV = (2000, 2000), (2000,)

# Sum-product rewrites (SystemML, SPORES)
case("sp_sum_matmul", lambda A, B: (A @ B).sum(), lambda A, B: A.sum(0) @ B.sum(1), normal(M, M))
case("sp_colsums", lambda A, B: (A @ B).sum(0), lambda A, B: A.sum(0) @ B, normal(M, M))
case("sp_trace", lambda A, B: np.trace(A @ B), lambda A, B: np.einsum("ij,ji", A, B), normal(M, M))
case("sp_diag", lambda A, B: np.diag(A @ B), lambda A, B: np.einsum("ij,ji->i", A, B), normal(M, M))
case(
    "sp_rank1_loss",
    lambda X, u, v: ((X - np.outer(u, v)) ** 2).sum(),
    lambda X, u, v: np.vdot(X, X) - 2 * (u @ X @ v) + (u @ u) * (v @ v),
    normal(B2, BV, BV),
)
case(
    "sp_als_gradient",
    lambda X, U, W: (U @ W.T - X) @ W,
    lambda X, U, W: U @ (W.T @ W) - X @ W,
    normal(B2, (2000, 20), (2000, 20)),
)
case(
    "sp_mmchain",
    lambda X, w, v: (X.T * w) @ X @ v,
    lambda X, w, v: X.T @ (w * (X @ v)),
    normal((3000, 400), (3000,), (400,)),
)
case(
    "sp_sum_of_two_products",
    lambda A, B, C, D: (A @ B + C @ D).sum(),
    lambda A, B, C, D: A.sum(0) @ B.sum(1) + C.sum(0) @ D.sum(1),
    normal(M, M, M, M),
)

# Graph substitutions (TASO, Tensat)
case("taso_factor", lambda A, B, C: A @ B + A @ C, lambda A, B, C: A @ (B + C), normal(M, M, M))
case(
    "taso_factor_apart",
    lambda A, B, C, D: A @ B + D + A @ C,
    lambda A, B, C, D: A @ (B + C) + D,
    normal(M, M, M, M),
)
case(
    "taso_transposed_twin",
    lambda A, B: (A @ B).T + B.T @ A.T,
    lambda A, B: 2 * (A @ B).T,
    normal(M, M),
)
case(
    "taso_merge_heads",
    lambda X, P, Q, R: np.concatenate([X @ P, X @ Q, X @ R], 1),
    lambda X, P, Q, R: X @ np.concatenate([P, Q, R], 1),
    normal((8000, 800), (800, 8), (800, 8), (800, 8)),
)
case(
    "taso_two_linear_layers",
    lambda X, P, b, Q: (X @ P + b) @ Q,
    lambda X, P, b, Q: X @ (P @ Q) + b @ Q,
    normal((4000, 100), (100, 800), (800,), (800, 20)),
)

# Linear algebra awareness (Linnea, LAMP, Sankaran et al.)
case("la_chain_right", lambda A, B, v: A @ B @ v, lambda A, B, v: A @ (B @ v), normal(M, M, V))
case(
    "la_inv_solve",
    lambda A, b: np.linalg.inv(A) @ b,
    lambda A, b: np.linalg.solve(A, b),
    regular(N, V),
)
case(
    "la_least_squares",
    lambda X, y: np.linalg.inv(X.T @ X) @ X.T @ y,
    lambda X, y: np.linalg.solve(X.T @ X, X.T @ y),
    normal((3000, 400), (3000,)),
)
case("la_diag_left", lambda d, A: np.diag(d) @ A, lambda d, A: d[:, None] * A, normal(V, M))
case("la_identity", lambda A: np.eye(len(A)) @ A, lambda A: A.copy(), normal(M))
case(
    "la_cse",
    lambda A, B: (A.T @ B).T @ (A.T @ B),
    lambda A, B: (lambda S: S.T @ S)(A.T @ B),
    normal(M, M),
)
# NumPy already calls syrk for this one.
case("la_gram", lambda A: A.T @ A, lambda A: A.T @ A, normal((2000, N)))
case("la_one_element", lambda A, B: (A @ B)[2, 3], lambda A, B: A[2] @ B[:, 3], normal(M, M))
case(
    "la_gathered_rows",
    lambda A, B, i: (A @ B)[i],
    lambda A, B, i: A[i] @ B,
    lambda rng: (*normal(M, M)(rng), rng.integers(0, N, 10)),
)
case(
    "la_triangular",
    lambda A, B: np.tril(A) @ B,
    lambda A, B: sla.blas.dtrmm(1.0, A.T, B.T, side=1).T,
    normal(M, M),
)
case(
    "la_distribute_vector",
    lambda A, H, x: (A - H.T @ H) @ x,
    lambda A, H, x: A @ x - H.T @ (H @ x),
    normal(M, M, V),
)
case(
    "la_block_diagonal",
    lambda A, B, X: (
        np.vstack([np.hstack([A, np.zeros_like(A)]), np.hstack([np.zeros_like(B), B])]) @ X
    ),
    lambda A, B, X: np.vstack([A @ X[:400], B @ X[400:]]),
    normal((400, 400), (400, 400), (800, 800)),
)

# Superoptimiser and compiler peepholes (STENSO, XLA)
case(
    "xla_sum_of_stack",
    lambda A, B, C: np.stack([A, B, C]).sum(0),
    lambda A, B, C: A + B + C,
    normal(*[(1200, 1200)] * 3),
)
case(
    "xla_exp_log",
    lambda A, B: np.exp(np.log(A) - np.log(B)),
    lambda A, B: A / B,
    positive((1400, 1400), (1400, 1400)),
)
case(
    "xla_dot_of_broadcast",
    lambda v, B: np.tile(v, (N, 1)) @ B,
    lambda v, B: np.tile(v @ B, (N, 1)),
    normal(V, M),
)
case(
    "xla_one_hot",
    lambda i, E: (i[:, None] == np.arange(len(E))).astype(float) @ E,
    lambda i, E: E[i],
    lambda rng: (rng.integers(0, 2000, 1000), rng.standard_normal((2000, 200))),
)
case(
    "xla_max_of_outer_sum",
    lambda u, v: (u[:, None] + v).max(),
    lambda u, v: u.max() + v.max(),
    normal((3000,), (3000,)),
)
case("xla_last_of_cumsum", lambda A: np.cumsum(A, 0)[-1], lambda A: A.sum(0), normal((1500, 1500)))

# Contraction order (opt_einsum)
case(
    "ein_four_index",
    lambda C, T: np.einsum("pi,qj,ijkl,rk,sl->pqrs", C, C, T, C, C),
    lambda C, T: np.einsum("pi,qj,ijkl,rk,sl->pqrs", C, C, T, C, C, optimize=True),
    normal((7, 7), (7,) * 4),
)
case(
    "ein_mttkrp",
    lambda T, B, C: np.einsum("ijk,jr,kr->ir", T, B, C),
    lambda T, B, C: np.einsum("ijr,jr->ir", T @ C, B),
    normal((80, 80, 80), (80, 30), (80, 30)),
)
case(
    "ein_broadcast_matmul",
    lambda A, B: (A[:, :, None] * B).sum(1),
    lambda A, B: A @ B,
    normal((200, 200), (200, 200)),
)
case(
    "ein_pairwise_distances",
    lambda X, Y: ((X[:, None] - Y) ** 2).sum(-1),
    lambda X, Y: (X * X).sum(1)[:, None] + (Y * Y).sum(1) - 2 * X @ Y.T,
    normal((200, 200), (200, 200)),
)

# Kronecker products
K = (45, 45)
case(
    "kron_vector",
    lambda A, B, x: np.kron(A, B) @ x,
    lambda A, B, x: (A @ x.reshape(45, 45) @ B.T).ravel(),
    normal(K, K, (2025,)),
)

# Attention and low-rank updates
S = (2000, 32)
case("att_linear", lambda Q, K, W: Q @ K.T @ W, lambda Q, K, W: Q @ (K.T @ W), normal(S, S, S))
case(
    "att_linear_normalised",
    lambda Q, K, W: (lambda P: (P / P.sum(1, keepdims=True)) @ W)(Q @ K.T),
    lambda Q, K, W: Q @ (K.T @ W) / (Q @ K.sum(0))[:, None],
    positive(S, S, S),
)


# Formulas as textbooks print them
def weighted_least_squares(X, w, y):
    W = np.diag(w)
    return np.linalg.inv(X.T @ W @ X) @ X.T @ W @ y


def gp_variance(K, S, prior):
    return prior - np.diag(S.T @ np.linalg.inv(K) @ S)


def pagerank_step(P, r):
    n = len(r)
    return (0.85 * P + 0.15 / n * np.ones((n, n))) @ r


def centred_gram(G):
    n = len(G)
    H = np.eye(n) - np.ones((n, n)) / n
    return H @ G @ H


case(
    "app_weighted_least_squares",
    weighted_least_squares,
    lambda X, w, y: np.linalg.solve((X.T * w) @ X, X.T @ (w * y)),
    lambda rng: (
        rng.standard_normal((2500, 100)),
        rng.uniform(1, 2, 2500),
        rng.standard_normal(2500),
    ),
)
case(
    "app_gp_variance",
    gp_variance,
    lambda K, S, prior: prior - (S * np.linalg.solve(K, S)).sum(0),
    regular(150, (150, 3000), (3000,)),
)
case(
    "app_pagerank_step",
    pagerank_step,
    lambda P, r: 0.85 * (P @ r) + 0.15 * r.mean(),
    positive(B2, BV),
)
case(
    "app_centred_gram",
    centred_gram,
    lambda G: G - G.mean(0) - G.mean(1)[:, None] + G.mean(),
    normal(M),
)
