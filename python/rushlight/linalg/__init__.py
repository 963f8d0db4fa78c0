"""Linear algebra on matrices and batches of them."""

from .. import _C, _missing
from ._decompositions import (
    cholesky,
    cholesky_ex,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    householder_product,
    lu,
    lu_factor,
    lu_factor_ex,
    qr,
    slogdet,
    svd,
    svdvals,
)
from ._norms import cond, matrix_norm, norm, vector_norm
from ._products import cross, diagonal, matmul, matrix_exp, matrix_power, multi_dot, vander, vecdot
from ._solvers import (
    inv,
    inv_ex,
    lstsq,
    lu_solve,
    matrix_rank,
    pinv,
    solve,
    solve_ex,
    solve_triangular,
    tensorinv,
    tensorsolve,
)

LinAlgError = _C._LinAlgError
LinAlgError.__doc__ = "A matrix cannot be factored: it is singular, not positive-definite, or not finite."
__getattr__ = _missing.missing_name_hook(__name__)
