"""The loop of the frequency shift.

Phases are 128-bit fractions of a turn, which wrap as they should. A sample's factor is that of its
block's start times one from a table. Blocks are counted from the start of the stream, so a sample
does not depend on how the stream is cut.
"""

import math
from functools import lru_cache
from numbers import Rational

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport M_PI, cos, sin
from libc.stdint cimport int64_t, uint64_t

from sipblas._call._arguments cimport as_index, as_scalar, as_stored
from sipblas._call._arrays cimport Array, allocate, dtype_of, format_of, type_of
from sipblas._call._operands cimport Operands, assign_all, batch_size, leave_out
from sipblas._call._signature cimport Call, Signature
from sipblas._core cimport MULTIPLY_THREE, OUT, Operation, X, Y, Z, apply
from sipblas.kernels.common.types cimport COMPLEX64, COMPLEX128, Size

from sipblas._call._arguments import as_real_array
from sipblas._call._axes import as_axis

cnp.import_array()

cdef extern from *:
    # Cython has no name for this type, and must not convert it to or from Python's.
    ctypedef unsigned long long Turns "unsigned __int128"

cdef enum:
    BLOCK = 2048
    MOST_BLOCKS = 1 << 14
    # Each entry of the table is the product of one of so many first ones and a coarse step.
    FINE_STEPS = 64

cdef Signature SIGNATURE = Signature("mix", "in_place x() -> ()", keeps_order=True)
cdef object LOW_WORD = (<object>1 << 64) - 1


def shift(x, frequency, start, phase, axis, out, dtype, workers):
    cdef cnp.ndarray array = as_stored("x", x)
    cdef Size first = as_index("start", start), time = as_index("axis", axis)
    cycles, turns = fixed_point("frequency", frequency), fixed_point("phase", phase)
    if not -array.ndim <= time < array.ndim:
        as_axis(axis, array.ndim)
    cdef Operands o
    cdef Call call = SIGNATURE.start(&o, (array,), out, dtype, workers, 0, -1, x)
    if batch_size(&o):
        mix_blocks(&o, time + array.ndim * (time < 0), first, turns_of(cycles), turns_of(turns),
                   table_for(cycles, COMPLEX128 if o.in_double else COMPLEX64))
    return call.finish()


cdef object fixed_point(str name, value):
    if type(value) is not float and (type(value) is int or isinstance(value, Rational)):
        return (int(value.numerator) << 128) // int(value.denominator)
    if type(value) is not float:
        value = as_scalar(name, as_real_array(name, value)).real
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    numerator, denominator = value.as_integer_ratio()
    return (numerator << 128) // denominator


cdef Turns turns_of(value) except? 1:
    cdef uint64_t high = value >> 64 & LOW_WORD, low = value & LOW_WORD
    return <Turns>high << 64 | low


cdef inline int64_t off_axis(Turns turns) noexcept:
    """From the nearest quarter, in 2**-64 turns. Four bits are rounded off, to land on the axes."""
    return <int64_t>(((<uint64_t>(turns >> 64) + 8) >> 4) << 6) >> 2


cdef double complex phasor(Turns turns) noexcept:
    cdef int64_t rest = off_axis(turns)
    cdef uint64_t quarters = (<uint64_t>(turns >> 64) + 8 - <uint64_t>rest) >> 62
    cdef double re = cos(rest * (M_PI / 2.0**63)), im = sin(rest * (M_PI / 2.0**63))
    cdef double complex value
    if quarters & 1:
        re, im = 0 - im, re
    value.real, value.imag = (0 - re, 0 - im) if quarters & 2 else (re, im)
    return value


cdef inline void put(cnp.ndarray factors, Size index, double complex value) noexcept:
    if cnp.PyArray_ITEMSIZE(factors) == 16:
        (<double complex *>factors.data)[index] = value
    else:
        (<float complex *>factors.data)[index] = <float complex>value


def _make_table(cycles, int format):
    cdef Size i, length = BLOCK
    cdef Turns turns = 0, step = turns_of(cycles)
    cdef double complex fine[FINE_STEPS]
    cdef double complex coarse = 1
    cdef cnp.ndarray table = allocate(1, &length, dtype_of(format))
    for i in range(FINE_STEPS):
        fine[i] = phasor(step * <Turns>i)
    for i in range(BLOCK):
        if i % FINE_STEPS == 0:
            coarse = phasor(turns)
        put(table, i, coarse * fine[i % FINE_STEPS] if off_axis(turns) else phasor(turns))
        turns += step
    return table


cdef object table_for = lru_cache(16)(_make_table)


cdef int mix_blocks(const Operands *o, int time, Size start, Turns step, Turns phase,
                    cnp.ndarray table) except -1:
    """The part of a block at each end, and the whole ones between, are each one product."""
    cdef Operands part
    cdef Size i, first, length, count, done = 0, left = o.size[time]
    cdef Size most = min(left // BLOCK + 1, <Size>MOST_BLOCKS)
    cdef cnp.ndarray starts = allocate(1, &most, table.descr)
    cdef int index, blocks = o.ndim
    cdef Turns sample
    while left:
        sample = <Turns>start + <Turns>done
        first = <Size>(sample & (BLOCK - 1))
        length = min(BLOCK - first, left)
        count = min(left // BLOCK, most) if length == BLOCK else 1
        for i in range(count):
            put(starts, i, phasor(step * (sample + <Turns>(i * BLOCK - first)) + phase))
        assign_all(&part, o)
        part.count, part.ndim, part.size[time], part.size[blocks] = Z + 1, blocks + 1, length, count
        for index in (OUT, X):
            part.operand[index].data += done * o.operand[index].stride[time]
            part.operand[index].stride[blocks] = BLOCK * o.operand[index].stride[time]
        describe(&part, Y, table, first, time)
        describe(&part, Z, starts, 0, blocks)
        apply(&part, Operation(MULTIPLY_THREE, 1, 0))
        done, left = done + count * length, left - count * length
    return 0


cdef int describe(Operands *o, int index, cnp.ndarray factors, Size first, int axis) except -1:
    """The factors from the `first` on vary along one axis."""
    leave_out(o, index)
    o.operand[index].dtype, o.operand[index].real = <PyObject *>type_of(<Array *>factors), False
    o.operand[index].format = format_of(factors.descr)
    o.operand[index].itemsize = o.operand[index].stride[axis] = cnp.PyArray_ITEMSIZE(factors)
    o.operand[index].data = factors.data + first * cnp.PyArray_ITEMSIZE(factors)
    return 0
