"""Formulas from six fields, as their textbooks print them and as an expert codes them.

`CASES` maps a name to the formula as written, its hand form, and a function that makes their
arguments from a random generator. The prefix of a name is its field. All numbers are float64.
"""

import numpy as np
import scipy.linalg as sla
from numpy.linalg import inv

CASES = {}


def case(by_hand, *inputs):
    """Registers the decorated formula. Each input is a shape of normal numbers, a float, or a
    function of the generator."""

    def make(rng, spec):
        if isinstance(spec, tuple):
            return rng.standard_normal(spec)
        return spec(rng) if callable(spec) else spec

    def register(formula):
        CASES[formula.__name__] = (
            formula,
            by_hand,
            lambda rng: tuple(make(rng, s) for s in inputs),
        )
        return formula

    return register


def covariance(n):
    def make(rng):
        factor = rng.standard_normal((n, 2 * n))
        return factor @ factor.T / (2 * n) + 0.5 * np.eye(n)

    return make


def stable(n):
    """A matrix whose spectral radius is about 0.8."""
    return lambda rng: 0.8 * rng.standard_normal((n, n)) / np.sqrt(n)


def orthonormal(rows, columns):
    return lambda rng: np.ascontiguousarray(np.linalg.qr(rng.standard_normal((rows, columns)))[0])


def positive(*shape):
    return lambda rng: rng.uniform(0.5, 1.5, shape)


def labels(n, classes):
    return lambda rng: rng.integers(0, classes, n)


def graph(n):
    """The adjacency matrix of an undirected graph with a twentieth of the possible edges."""

    def make(rng):
        upper = np.triu(rng.random((n, n)) < 0.05, 1)
        return (upper | upper.T).astype(float)

    return make


def leverages(X):
    return np.einsum("ij,ij->i", X @ inv(X.T @ X), X)


@case(leverages, (2500, 60))
def stat_leverages(X):
    H = X @ inv(X.T @ X) @ X.T
    return np.diag(H)


def mahalanobis(X, mu, S):
    Z = sla.solve_triangular(np.linalg.cholesky(S), (X - mu).T, lower=True, check_finite=False)
    return np.sqrt(np.einsum("ij,ij->j", Z, Z))


@case(mahalanobis, (2000, 80), (80,), covariance(80))
def stat_mahalanobis(X, mu, S):
    return np.sqrt(np.diag((X - mu) @ inv(S) @ (X - mu).T))


def sandwich(X, y):
    bread = inv(X.T @ X)
    scores = X * (y - X @ (bread @ (X.T @ y)))[:, None]
    return bread @ (scores.T @ scores) @ bread


@case(sandwich, (2500, 80), (2500,))
def stat_robust_covariance(X, y):
    e = y - X @ inv(X.T @ X) @ X.T @ y
    return inv(X.T @ X) @ X.T @ np.diag(e**2) @ X @ inv(X.T @ X)


def residual_variance(X, y):
    e = y - X @ np.linalg.solve(X.T @ X, X.T @ y)
    return e @ e / (X.shape[0] - X.shape[1])


@case(residual_variance, (2000, 100), (2000,))
def stat_residual_variance(X, y):
    n, p = X.shape
    M = np.eye(n) - X @ inv(X.T @ X) @ X.T
    return y @ M @ y / (n - p)


def kalman_mean(x, P, H, R, z):
    PHt = P @ H.T
    return x + PHt @ np.linalg.solve(H @ PHt + R, z - H @ x)


@case(kalman_mean, (600,), covariance(600), (250, 600), covariance(250), (250,))
def control_kalman_mean(x, P, H, R, z):
    K = P @ H.T @ inv(H @ P @ H.T + R)
    return x + K @ (z - H @ x)


def joseph_form(P, K, H, R):
    left = P - K @ (H @ P)
    return left + (K @ R - left @ H.T) @ K.T


@case(joseph_form, covariance(700), (700, 30), (30, 700), covariance(30))
def control_joseph_form(P, K, H, R):
    identity = np.eye(len(P))
    return (identity - K @ H) @ P @ (identity - K @ H).T + K @ R @ K.T


def bfgs_update(H, s, y):
    rho, Hy, yH = 1 / (y @ s), H @ y, y @ H
    left = np.stack([s, Hy], 1)
    right = np.stack([(rho + rho**2 * (y @ Hy)) * s - rho * yH, -rho * s])
    return H + left @ right


@case(bfgs_update, covariance(800), positive(800), positive(800))
def opt_bfgs_update(H, s, y):
    rho = 1 / (y @ s)
    identity = np.eye(len(s))
    V = identity - rho * np.outer(y, s)
    return V.T @ H @ V + rho * np.outer(s, s)


def affine_scaling(A, x, c):
    scaled = A * x
    dual = np.linalg.solve(scaled @ scaled.T, scaled @ (x * c))
    return -x * x * (c - dual @ A)


@case(affine_scaling, (150, 1200), positive(1200), (1200,))
def opt_affine_scaling_direction(A, x, c):
    D = np.diag(x)
    dual = inv(A @ D @ D @ A.T) @ A @ D @ D @ c
    return -D @ D @ (c - A.T @ dual)


@case(lambda A, g: g - np.linalg.solve(A @ A.T, A @ g) @ A, (150, 2000), (2000,))
def opt_projected_gradient(A, g):
    P = np.eye(A.shape[1]) - A.T @ inv(A @ A.T) @ A
    return P @ g


def marquardt_step(J, r, damping):
    G = J.T @ J
    G[np.diag_indices_from(G)] *= 1 + damping
    return -np.linalg.solve(G, r @ J)


@case(marquardt_step, (3000, 300), (3000,), 0.01)
def opt_levenberg_marquardt(J, r, damping):
    return -inv(J.T @ J + damping * np.diag(np.diag(J.T @ J))) @ J.T @ r


def ista_step(A, b, x, L, penalty):
    z = x - (A @ x - b) @ A / L
    return np.sign(z) * np.maximum(np.abs(z) - penalty / L, 0)


@case(ista_step, (800, 1500), (800,), (1500,), 5000.0, 100.0)
def opt_soft_thresholding_step(A, b, x, L, penalty):
    z = (np.eye(len(x)) - A.T @ A / L) @ x + A.T @ b / L
    return np.sign(z) * np.maximum(np.abs(z) - penalty / L, 0)


def normalised_laplacian(A):
    scale = 1 / np.sqrt(A.sum(1))
    L = A * -scale[:, None]
    L *= scale
    L[np.diag_indices_from(L)] += 1
    return L


@case(normalised_laplacian, graph(900))
def graph_normalised_laplacian(A):
    D = np.diag(A.sum(1) ** -0.5)
    return np.eye(len(A)) - D @ A @ D


def modularity(A, community):
    S = np.eye(8)[community]
    links = A @ S
    volumes = links.sum(0)
    return (np.vdot(S, links) - volumes @ volumes / volumes.sum()) / volumes.sum()


@case(modularity, graph(2000), labels(2000, 8))
def graph_modularity(A, community):
    k = A.sum(1)
    m = k.sum() / 2
    B = A - np.outer(k, k) / (2 * m)
    S = np.eye(8)[community]
    return np.trace(S.T @ B @ S) / (2 * m)


@case(
    lambda A, alpha: np.linalg.solve(np.eye(len(A)) - alpha * A.T, np.ones(len(A))) - 1,
    graph(800),
    0.01,
)
def graph_katz_centrality(A, alpha):
    identity = np.eye(len(A))
    return (inv(identity - alpha * A.T) - identity) @ np.ones(len(A))


def music_spectrum(U, A):
    inside = U.T @ A
    return 1 / (np.einsum("ij,ij->j", A, A) - np.einsum("ij,ij->j", inside, inside))


@case(music_spectrum, orthonormal(256, 10), (256, 2000))
def signal_music_spectrum(U, A):
    noise_projector = np.eye(len(U)) - U @ U.T
    return 1 / np.diag(A.T @ noise_projector @ A)


def rls_update(P, x, forgetting):
    Px, xP = P @ x, x.T @ P
    return (P - Px / (forgetting + xP @ x) * xP) / forgetting


@case(rls_update, covariance(900), (900, 1), 0.99)
def signal_recursive_least_squares(P, x, forgetting):
    return (P - P @ x @ x.T @ P / (forgetting + x.T @ P @ x)) / forgetting


@case(
    lambda X, W, A, B, scale: X @ W.T + (scale * (X @ A.T)) @ B.T,
    (16, 2000),
    (2000, 2000),
    (8, 2000),
    (2000, 8),
    0.5,
)
def ml_low_rank_adapter(X, W, A, B, scale):
    return X @ (W + scale * B @ A).T


def softmax_gradient(X, W, y, decay):
    P = X @ W
    P -= P.max(1, keepdims=True)
    np.exp(P, out=P)
    P /= P.sum(1, keepdims=True)
    P[np.arange(len(y)), y] -= 1
    return X.T @ P / len(y) + decay * W


@case(softmax_gradient, (4000, 100), (100, 100), labels(4000, 100), 0.01)
def ml_softmax_gradient(X, W, y, decay):
    Z = X @ W
    E = np.exp(Z - Z.max(1, keepdims=True))
    P = E / E.sum(1, keepdims=True)
    Y = np.eye(W.shape[1])[y]
    return 1 / len(y) * X.T @ (P - Y) + decay * W


def rbf_prediction(X, centres, alpha, gamma):
    squares = (X * X).sum(1)[:, None] + (centres * centres).sum(1) - 2 * X @ centres.T
    return np.exp(-gamma * squares) @ alpha


@case(rbf_prediction, (600, 64), (400, 64), (400,), 0.01)
def ml_radial_basis_prediction(X, centres, alpha, gamma):
    distances = np.linalg.norm(X[:, None, :] - centres[None, :, :], axis=2)
    return np.exp(-gamma * distances**2) @ alpha


def graph_convolution(A, X, W):
    scale = 1 / np.sqrt(A.sum(1) + 1)[:, None]
    Z = scale * (X @ W)
    return np.maximum(scale * (A @ Z + Z), 0)


@case(graph_convolution, graph(900), (900, 300), (300, 16))
def ml_graph_convolution(A, X, W):
    looped = A + np.eye(len(A))
    D = np.diag(1 / np.sqrt(looped.sum(1)))
    return np.maximum(D @ looped @ D @ X @ W, 0)


# The ten that follow were kept aside until the optimiser was finished.


def log_likelihood(X, S):
    L = np.linalg.cholesky(S)
    Z = sla.solve_triangular(L, X.T, lower=True, check_finite=False)
    return -len(X) * np.log(np.diag(L)).sum() - 0.5 * np.einsum("ij,ij", Z, Z)


@case(log_likelihood, (100, 400), covariance(400))
def stat_gaussian_log_likelihood(X, S):
    n = len(X)
    return -n / 2 * np.log(np.linalg.det(S)) - 0.5 * np.trace(inv(S) @ X.T @ X)


def riccati_step(A, B, P, Q, R):
    PA = P @ A
    G = B.T @ PA
    return Q + A.T @ PA - G.T @ np.linalg.solve(R + B.T @ P @ B, G)


@case(riccati_step, stable(400), (400, 20), covariance(400), covariance(400), covariance(20))
def control_riccati_step(A, B, P, Q, R):
    return Q + A.T @ P @ A - A.T @ P @ B @ inv(R + B.T @ P @ B) @ B.T @ P @ A


def krylov_blocks(A, B):
    blocks = [B]
    for _ in range(5):
        blocks.append(A @ blocks[-1])
    return np.hstack(blocks)


@case(krylov_blocks, stable(500), (500, 8))
def control_controllability(A, B):
    return np.hstack([np.linalg.matrix_power(A, k) @ B for k in range(6)])


@case(
    lambda A, B, C, D: C @ np.linalg.solve(np.eye(len(A)) - A, B) + D,
    stable(700),
    (700, 4),
    (6, 700),
    (6, 4),
)
def control_steady_state_gain(A, B, C, D):
    return C @ inv(np.eye(len(A)) - A) @ B + D


def clustering(A):
    degrees = A.sum(1)
    return np.einsum("ij,ji->i", A @ A, A) / (degrees * (degrees - 1))


@case(clustering, graph(800))
def graph_clustering_coefficients(A):
    k = A @ np.ones(len(A))
    return np.diag(np.linalg.matrix_power(A, 3)) / (k * (k - 1))


@case(
    lambda A, X: A.sum(1) @ np.einsum("ij,ij->i", X, X) - np.vdot(X, A @ X), graph(2000), (2000, 8)
)
def graph_dirichlet_energy(A, X):
    L = np.diag(A.sum(1)) - A
    return np.trace(X.T @ L @ X)


def capon_weights(X, a, loading):
    R = X @ X.T / X.shape[1]
    R[np.diag_indices_from(R)] += loading
    w = np.linalg.solve(R, a)
    return w / (a @ w)


@case(capon_weights, (500, 800), (500,), 0.1)
def signal_capon_weights(X, a, loading):
    R = X @ X.T / X.shape[1] + loading * np.eye(len(X))
    return inv(R) @ a / (a @ inv(R) @ a)


def whittaker_smoother(Y, smoothness):
    bands = np.empty((2, len(Y)))
    bands[0], bands[1] = -smoothness, 1 + 2 * smoothness
    bands[1, [0, -1]] = 1 + smoothness
    return sla.solveh_banded(bands, Y, check_finite=False)


@case(whittaker_smoother, (600, 300), 10.0)
def signal_whittaker_smoother(Y, smoothness):
    identity = np.eye(len(Y))
    D = identity[1:] - identity[:-1]
    return inv(identity + smoothness * D.T @ D) @ Y


@case(
    lambda F, power, noise, Y: F.T @ ((power / (power + noise))[:, None] * (F @ Y)),
    orthonormal(800, 800),
    positive(800),
    0.3,
    (800, 16),
)
def signal_wiener_filter(F, power, noise, Y):
    S = np.diag(power)
    return F.T @ S @ inv(S + noise * np.eye(len(S))) @ F @ Y


def linear_hsic(X, Y):
    cross = (X - X.mean(0)).T @ Y
    return np.vdot(cross, cross) / (len(X) - 1) ** 2


@case(linear_hsic, (900, 200), (900, 150))
def ml_independence_criterion(X, Y):
    n = len(X)
    H = np.eye(n) - np.ones((n, n)) / n
    K, L = X @ X.T, Y @ Y.T
    return np.trace(K @ H @ L @ H) / (n - 1) ** 2
