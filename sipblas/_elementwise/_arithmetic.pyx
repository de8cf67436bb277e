"""The public element-wise operators.

They are compiled because a function in Python would add half to the time of a small call.
"""

from sipblas._call._arguments cimport as_flag, as_scalar
from sipblas._call._operands cimport Operands
from sipblas._call._signature cimport Call, Signature
from sipblas._core cimport ANGLE, MULTIPLY, SCALE_AND_ADD, SQUARE, Operation, Y, apply

MUL = Signature("mul", "in_place x(), in_place y() -> ()", keeps_order=True, narrows=True)
COLWISE_MUL = Signature(
    "colwise_mul", "in_place mat(m, n), vec(m) -> (m, n)", keeps_order=True, narrows=True,
    m="vec must have one element for each of the {m} rows of mat, got shape {vec}",
)
cdef Signature ABS2 = Signature("abs2", "x() -> real ()", keeps_order=True)
cdef Signature ARGUMENT = Signature("angle", "x() -> real ()", keeps_order=True)
cdef Signature AXPY = Signature("axpy", "in_place x(), in_place y() -> ()")
# The loop scales its first input.
cdef Signature ADD = Signature("add", "in_place y(), in_place x() -> ()", keeps_order=True)


def mul(x, y, *, conj=False, out=None, dtype=None, workers=None):
    """Multiply complex arrays element by element.

    Parameters
    ----------
    x, y : array_like
        The factors. They broadcast against each other.
    conj : bool, optional
        Multiply by the conjugate of `y`.
    out : ndarray or Tensor, optional
        Where to put the result. It may overlap the inputs.
    dtype : dtype, optional
        The result's type, if not that of the operands made complex.
    workers : int, optional
        Threads for this call; negative values count back from all.

    Returns
    -------
    ndarray or Tensor
        ``x * y`` or ``x * conj(y)``: a tensor if `x` is one.

    Examples
    --------
    >>> x = np.array([260 + 100j], sipblas.complex32)
    >>> sipblas.mul(x, x).astype(np.complex64)
    array([57600.+52000.j], dtype=complex64)
    """
    cdef Operands o
    cdef Call call = (<Signature>MUL).start(&o, (x, y), out, dtype, workers)
    o.operand[Y].conj = as_flag("conj", conj)
    apply(&o, Operation(MULTIPLY, 1, 0))
    return call.finish()


def colwise_mul(mat, vec, *, out=None, dtype=None, workers=None):
    """Multiply every column of a matrix by a vector, element by element.

    Parameters
    ----------
    mat : array_like, shape (..., m, n)
        The matrices.
    vec : array_like, shape (..., m)
        One factor for each row. Leading axes broadcast against those of `mat`.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., m, n)
        ``result[..., i, j] = vec[..., i] * mat[..., i, j]``.

    Examples
    --------
    >>> sipblas.colwise_mul(np.ones((2, 2), np.complex64), np.array([2, 1j], np.complex64))
    array([[2.+0.j, 2.+0.j],
           [0.+1.j, 0.+1.j]], dtype=complex64)
    """
    cdef Operands o
    cdef Call call = (<Signature>COLWISE_MUL).start(&o, (mat, vec), out, dtype, workers)
    apply(&o, Operation(MULTIPLY, 1, 0))
    return call.finish()


def add(x, y, *, alpha=1, out=None, dtype=None, workers=None):
    """Add complex arrays element by element: ``x + alpha * y``, rounded once.

    `alpha` is a complex scalar, and -1 subtracts. All else is as in `mul`.

    Examples
    --------
    >>> sipblas.add(np.array([1, 2], np.complex64), 1j, alpha=-1)
    array([1.-1.j, 2.-1.j], dtype=complex64)
    """
    cdef Operands o
    cdef Call call = ADD.start(&o, (y, x), out, dtype, workers, 0, -1, x)
    apply(&o, Operation(SCALE_AND_ADD, as_scalar("alpha", alpha), 0))
    return call.finish()


def abs2(x, *, out=None, dtype=None, workers=None):
    """Compute the squared magnitude of each element, ``x.real**2 + x.imag**2``.

    Parameters
    ----------
    x, out, workers
        As in `mul`.
    dtype : {float32, float64}, optional
        The result's type. By default it is float64 for double precision and for integers, and
        otherwise float32: a half type would lose the squares of small numbers.

    Examples
    --------
    >>> sipblas.abs2(np.array([300 + 400j], sipblas.complex32))
    array([250000.], dtype=float32)
    """
    cdef Operands o
    cdef Call call = ABS2.start(&o, (x,), out, dtype, workers)
    apply(&o, Operation(SQUARE, 1, 0))
    return call.finish()


def angle(x, *, out=None, dtype=None, workers=None):
    """Compute the phase of each element in radians, as `numpy.angle` does, within 3 ulp.

    The arguments and the result's type are as in `abs2`.

    Examples
    --------
    >>> sipblas.angle(np.array([1, -1j], sipblas.complex32))
    array([ 0.       , -1.5707964], dtype=float32)
    """
    cdef Operands o
    cdef Call call = ARGUMENT.start(&o, (x,), out, dtype, workers)
    apply(&o, Operation(ANGLE, 1, 0))
    return call.finish()


def axpy(double complex alpha, x, y):
    """y += alpha * x"""
    cdef Operands o
    cdef Call call = AXPY.start(&o, (x, y), y, None, None)
    apply(&o, Operation(SCALE_AND_ADD, alpha, 0))
    return call.finish()
