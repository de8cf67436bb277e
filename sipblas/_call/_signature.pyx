# cython: boundscheck=False, wraparound=False
"""Binds the arguments of a call to an operator's signature.

It is compiled because, on a small batch, these checks would take longer than the arithmetic.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport uint16_t
from libc.stdlib cimport labs
from libc.string cimport memcpy

from sipblas._call._arguments cimport (as_array, as_index, as_scalar, as_stored, fits_single,
                                       is_weak, refuse_device_array)
from sipblas._call._arrays cimport (allocate, bounds, data_of, dtype_of, format_of, is_same_view,
                                    itemsize_of, ndim_of, shape_of, strides_of, type_of, view_at)
from sipblas._call._operands cimport MAX_AXES, Operand, leave_out
from sipblas._machine._threads cimport flags_so_far, resolve_workers
from sipblas.kernels.common.types cimport (COMPLEX32, COMPLEX128, FLOAT16, FLOAT32, FLOAT64,
                                           OTHER_FORMAT, SWAPPED_COMPLEX32, SWAPPED_FLOAT16,
                                           is_complex, is_real)

from sipblas._call import _checks, _dtypes, _grammar, _mappings, _overflow, _tensors
from sipblas._call._arguments import as_real_array
from sipblas._call._wrapped import Wrapped

cnp.import_array()

cdef frozenset COMPLEX_TYPES = _dtypes.COMPLEX_TYPES, STORED_TYPES = _dtypes.REAL_TYPES
cdef frozenset REAL_RESULT_TYPES = frozenset([_dtypes.FLOAT32, _dtypes.FLOAT64])
cdef object error_state = _overflow.error_state
# Each is listed under the two usual ways to ask for it.
cdef dict known_types = {
    key: dtype for dtype in COMPLEX_TYPES | STORED_TYPES | REAL_RESULT_TYPES
    for key in (dtype, dtype.type) if dtype.names is None
}

# How the arrays of one call lie against the signature.
cdef struct Placement:
    unsigned transposed  # a bit for each operand whose last two axes change places
    unsigned absent  # a bit for each optional core axis that the call lacks
    Size axis  # where the core axis is, for operands that have just one


@cython.final
cdef class Signature:
    """An operator's operands and results, in the notation of `_grammar`.

    Parameters
    ----------
    axes : str
        The core axes in the order that the loop wants, if not that of their first use. One that no
        operand has is of length 1.
    batched : bool
        Whether there may be batch axes.
    keeps_order : bool
        Whether a new result lies in memory as the inputs do, like that of a ufunc.
    narrows : bool
        Whether a double-precision input that is broadcast, such as a window, may be held in float32
        like a Python scalar, when the caller asks for a narrow result.
    result_types : frozenset
        What a caller may ask for, if not what the result's qualifiers imply.
    **mismatches : str
        For a core axis, what to say if two inputs disagree on its length. It is formatted with the
        inputs' shapes and with the lengths that are known.
    """

    def __init__(self, str name, str text, *, str axes="", batched=True, keeps_order=False,
                 narrows=False, frozenset result_types=None, **mismatches):
        inputs, results = _grammar.parse(text)
        used = [label for each in inputs + results for label in each.axes]
        self.name, self.mismatches, self.batched, self.narrows = name, mismatches, batched, narrows
        self.result_types, self.keeps_order = result_types, keeps_order
        self.names = tuple([each.name for each in results + inputs])
        self.labels = tuple(dict.fromkeys(axes.split() + used))
        self.count, self.results, self.core_ndim = len(self.names), len(results), len(self.labels)
        if self.count > MAX_OPERANDS or self.core_ndim > MAX_CORE_AXES:
            raise ValueError(f"the signature must have fewer operands or axes, got {text!r}")
        cdef Parameter *p
        cdef int i, j
        for i, label in enumerate(self.labels):
            self.twin[i] = self.labels.index(label.rstrip("'"))
        for i, (_, words, labels, last_is_optional) in enumerate(results + inputs):
            p = &self.parameters[i]
            p.ndim, p.last_is_optional = len(labels), last_is_optional
            for j, label in enumerate(labels):
                p.axes[j] = self.labels.index(label)
            p.addend, p.stored, p.weak = "addend" in words, "stored" in words, "weak" in words
            p.real = p.stored or "real" in words
            p.optional = p.addend or "optional" in words
            p.in_place = p.addend or "in_place" in words

    cdef Call start(self, Operands *o, tuple values, out, dtype, workers, unsigned transposed=0,
                    Size axis=-1, like=None, dict sizes=None):
        """Check the arguments, make the results, and describe them all in `o`.

        `transposed` has a bit for each operand. The results are tensors if `like` is one, which by
        default is the first input. `sizes` has the lengths of core axes that no input has.
        """
        cdef Placement placement
        placement.transposed, placement.absent, placement.axis = transposed, 0, axis
        cdef Call call = new_call(self, out)
        cdef int i
        cdef bint has_double_scalar = read_inputs(call, values)
        measure(self, o, call.arrays, &placement, sizes)
        o.workers = call.workers = resolve_workers(workers)
        o.in_double = has_double_scalar or has_double_inputs(call)
        if out is None:
            follow(call, values[0] if like is None else like)
        if make_results(call, o, dtype, &placement):
            o.in_double = True
        elif o.in_double and self.narrows and not has_double_scalar:
            narrowed = _checks.narrowed_if_broadcast(call.inputs, call.results[0].size)
            for i in range(self.results, self.count if narrowed else 0):
                hold(call, i, narrowed[i - self.results])
                o.in_double = False
        call.in_double = o.in_double
        if out is not None:
            protect_inputs(call)
        for i in reversed(range(self.count)):
            if i == 0 and out is None and self.keeps_order and ndim_of(call.arrays[0]) > 1:
                follow_order(self, o, <cnp.ndarray>call.arrays[0], &placement)
            describe(self, o, i, call.arrays[i], &placement)
        return call

    def bind(self, *values, out=None, dtype=None, workers=None, transposed=(), axis=-1, like=None,
             **sizes):
        """For an operator that works on the arrays themselves."""
        cdef Operands o
        return self.start(&o, values, out, dtype, workers, bits_of(self, transposed),
                          as_index("axis", axis), like, sizes)

    def bind_to(self, tuple shape, tuple values, out, dtype, workers, like):
        """For a result whose shape no signature describes. The operator checks the inputs' own."""
        cdef Operands o
        cdef Placement placement = Placement(0, 0, -1)
        cdef Call call = new_call(self, out)
        call.in_double = read_inputs(call, values) or has_double_inputs(call)
        call.workers = resolve_workers(workers)
        if out is None:
            follow(call, like)
        o.core_ndim, o.ndim = 0, len(shape)
        cdef int axis
        for axis in range(o.ndim):
            o.size[axis] = shape[axis]
        call.in_double |= make_results(call, &o, dtype, &placement)
        if out is not None:
            protect_inputs(call)
        return call

    def measure(self, *arrays, transposed=()):
        """The batch axes of the call, those of each input by name, and the results' shapes."""
        cdef Operands o
        cdef Placement placement = Placement(bits_of(self, transposed), 0, -1)
        cdef Call call = new_call(self, None)
        for i, array in enumerate(arrays, self.results):
            if array is not None:
                hold(call, i, array)
        measure(self, &o, call.arrays, &placement, None)
        return (
            tuple([o.size[axis] for axis in range(o.core_ndim, o.ndim)]),
            batch_shapes(self, call.arrays, &placement),
            [result_shape(self, &o, i, &placement) for i in range(self.results)],
        )


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Call:
    """Keeps the arrays of a call alive, and knows what the caller gets back."""

    def __dealloc__(self):
        cdef int i
        for i in range(self.signature.count):
            Py_XDECREF(<PyObject *>self.arrays[i])

    @property
    def results(self):
        return [<object>self.arrays[i] for i in range(self.signature.results)]

    @property
    def inputs(self):
        """Copied where filling a result could have changed them before they were read."""
        return [<object>self.arrays[i] if self.arrays[i] else None
                for i in range(self.signature.results, self.signature.count)]

    cpdef mark_written(self):
        """Tell autograd of the writes. `finish` does so too."""
        if self.out is None or cnp.PyArray_Check(self.out):
            return
        for out, array in zip(self.out if type(self.out) is tuple else (self.out,), self.results):
            if _tensors.is_tensor(out):
                _tensors.mark_written(out, array)

    cpdef object finish(self):
        """The result, or a tuple of several."""
        self.mark_written()
        cdef Flags now = flags_so_far()
        if now.overflows != self.flags.overflows or self.unwatched:
            report_overflow(self, now.overflows != self.flags.overflows)
        if now.underflows != self.flags.underflows:
            report_underflow(self)
        if self.out is not None:
            return self.out
        if self.signature.results == 1:
            return returned(self, 0)
        return tuple([returned(self, i) for i in range(self.signature.results)])


cdef inline Call new_call(Signature signature, out):
    cdef Call call = Call.__new__(Call)
    call.signature, call.out, call.flags = signature, out, flags_so_far()
    return call


cdef inline bint has_double_inputs(Call call) except -1:
    return call.promoted.itemsize > 8 and _dtypes.is_double(call.common)


cdef int report_overflow(Call call, bint flagged) except -1:
    # An input that was overwritten cannot say whether it was finite, so the flag decides.
    inputs = [array for array in call.inputs if array is not None
              and not (flagged and is_same_view(array, <cnp.ndarray>call.arrays[0]))]
    _overflow.report_overflow(call.signature.name, call.results, flagged,
                              None if call.answers_nan else inputs)
    return 0


cdef int report_underflow(Call call) except -1:
    """Nearly every large result has a tiny element, so the usual case must end here, and soon."""
    cdef uint16_t sample
    cdef char *middle
    cdef int i, axis, format
    for i in range(call.signature.results):
        result = <cnp.ndarray>call.arrays[i]
        format = format_of(result.descr)
        # A softmax underflows by design, so the flag says nothing about a stored result.
        if (format not in (COMPLEX32, FLOAT16, SWAPPED_COMPLEX32, SWAPPED_FLOAT16)
                or call.signature.parameters[i].stored or not cnp.PyArray_SIZE(result)):
            continue
        # Windows and filters leave the tiny values at the ends.
        middle = result.data
        for axis in range(result.ndim):
            middle += result.shape[axis] // 2 * result.strides[axis]
        memcpy(&sample, middle, sizeof(sample))
        if not (format <= FLOAT16 and sample & 0x7c00 and error_state(None) is None):
            _overflow.report_underflow(call.signature.name, result)
    return 0


cdef inline int follow(Call call, like) except -1:
    """The results are to be the kind of object that `like` is."""
    if cnp.PyArray_Check(like):
        return 0
    call.as_tensors = _tensors.is_tensor(like)
    if isinstance(like, Wrapped):
        call.wrapped, call.promoted = like, _dtypes.promote(call.promoted, like.dtype)
    return 0


cdef inline object returned(Call call, int index):
    result = <object>call.arrays[index]
    if call.wrapped is not None:
        return call.wrapped._wrap(result)
    return _tensors.from_array(result) if call.as_tensors else result


cdef inline void hold(Call call, int index, cnp.ndarray array) noexcept:
    Py_INCREF(array)
    Py_XDECREF(<PyObject *>call.arrays[index])
    call.arrays[index] = <Array *>array


cdef unsigned bits_of(Signature s, names) except? 0:
    return sum([1 << s.names.index(name) for name in names])


cdef inline bint has_kernel_type(Array *array, bint real) except -1:
    cdef int format = format_of(<cnp.dtype>type_of(array))
    return is_real(format) if real else format != OTHER_FORMAT


cdef bint read_inputs(Call call, tuple values) except -1:
    """Find the arrays and their common type. Returns whether a scalar needs double precision."""
    cdef Signature s = call.signature
    cdef const Parameter *p
    cdef PyObject *value
    cdef void *first = NULL
    cdef list others = None
    cdef bint has_double_scalar = False
    cdef int i
    for i in range(s.results, s.count):
        p, value = &s.parameters[i], PyTuple_GET_ITEM(values, i - s.results)
        if cnp.PyArray_CheckExact(<object>value) and has_kernel_type(<Array *>value, p.real):
            hold(call, i, <cnp.ndarray>value)
        elif <object>value is None and p.optional:
            continue
        elif is_weak(<object>value) and not (p.real and type(<object>value) is complex):
            has_double_scalar |= hold_scalar(call, i, as_scalar(s.names[i], <object>value), p.real)
            continue
        elif isinstance(<object>value, Wrapped) and not p.real:
            hold(call, i, (<object>value).stored)
            others = (others or []) + [(<object>value).dtype] * (not p.weak) or None
        else:
            hold(call, i, as_real_array(s.names[i], <object>value) if p.real
                 else as_array(s.names[i], <object>value))
        if p.weak or type_of(call.arrays[i]) == first:
            continue
        if first:
            others = (others or []) + [<object>type_of(call.arrays[i])]
        else:
            first = type_of(call.arrays[i])
    if not first:
        call.common = call.promoted = dtype_of(COMPLEX128)
    elif others is None and is_complex(format_of(<cnp.dtype>first)):
        call.common = call.promoted = <cnp.dtype>first
    else:
        call.common = _dtypes.common(<object>first, *(others or ()))
        call.promoted = _dtypes.promote(call.common)
    return has_double_scalar


cdef bint hold_scalar(Call call, int index, double complex scalar, bint real) except -1:
    """Returns whether it needs double precision."""
    cdef cnp.ndarray array = allocate(0, NULL, dtype_of(FLOAT64 if real else COMPLEX128))
    memcpy(array.data, &scalar, cnp.PyArray_ITEMSIZE(array))
    hold(call, index, array)
    return not real and not fits_single(scalar)


cdef inline int own_core_ndim(const Parameter *p, Array *array) noexcept:
    """Fewer than the signature's, if the array lacks an optional axis or is an addend."""
    return min(p.ndim, ndim_of(array))


cdef inline int core_start(const Parameter *p, int ndim, int core_ndim,
                           const Placement *placement) noexcept:
    if p.ndim != 1 or core_ndim != 1:
        return ndim - core_ndim
    return placement.axis + (ndim if placement.axis < 0 else 0)


cdef inline int call_axis(const Operands *o, const Parameter *p, int index, int ndim, int core_ndim,
                          int axis, const Placement *placement) noexcept:
    """The call's number for an axis of an operand, which has `ndim` and of those `core_ndim`."""
    if core_ndim == 0:
        return o.ndim - ndim + axis
    cdef int place = axis - core_start(p, ndim, core_ndim, placement)
    if place < 0:
        return o.ndim - (ndim - core_ndim) + axis
    if place >= core_ndim:
        return o.ndim - ndim + axis
    if placement.transposed >> index & 1 and place >= core_ndim - 2:
        place = 2 * core_ndim - 3 - place
    return p.axes[place + (p.ndim - core_ndim if p.addend else 0)]


cdef int measure(Signature s, Operands *o, Array **arrays, Placement *placement,
                 dict sizes) except -1:
    """Find the length of every axis of the call."""
    cdef const Parameter *p
    cdef int i, j, axis, ndim, core_ndim, batch_ndim = 0
    cdef Size length
    for i in range(s.results, s.count):
        if not arrays[i]:
            continue
        p, ndim = &s.parameters[i], ndim_of(arrays[i])
        if not (p.addend or p.ndim - p.last_is_optional <= ndim) or (
            ndim > p.ndim and not s.batched
        ):
            _checks.refuse_rank(s.names[i], [s.labels[p.axes[j]] for j in range(p.ndim)],
                                p.last_is_optional, s.batched, np.shape(<object>arrays[i]))
        if p.ndim == 1 and not p.addend and not -max(ndim, 1) <= placement.axis < ndim:
            raise np.exceptions.AxisError(
                f"axis must be one of the {ndim} axes of {s.names[i]}, got {placement.axis}"
            )
        if p.last_is_optional and ndim < p.ndim:
            placement.absent |= 1 << p.axes[p.ndim - 1]
        batch_ndim = max(batch_ndim, ndim - p.ndim)
    o.count, o.results, o.core_ndim = s.count, s.results, s.core_ndim
    o.ndim = s.core_ndim + batch_ndim
    for axis in range(o.ndim):
        o.size[axis] = -1 if axis < s.core_ndim else 1
    if sizes:
        for label, size in sizes.items():
            o.size[<int>s.labels.index(label)] = size

    for i in range(s.results, s.count):
        if not arrays[i]:
            continue
        p, ndim = &s.parameters[i], ndim_of(arrays[i])
        core_ndim = own_core_ndim(p, arrays[i])
        for j in range(ndim):
            axis, length = call_axis(o, p, i, ndim, core_ndim, j, placement), shape_of(arrays[i])[j]
            if axis >= s.core_ndim:
                if o.size[axis] == 1:
                    o.size[axis] = length
                elif length != 1 and length != o.size[axis]:
                    _checks.refuse_batches(batch_shapes(s, arrays, placement))
            elif o.size[s.twin[axis]] < 0:
                o.size[s.twin[axis]] = length
            elif length != o.size[s.twin[axis]] and not (p.addend and length == 1):
                refuse_length(s, o, arrays, i, axis, placement)
    for axis in range(s.core_ndim):
        o.size[axis] = labs(o.size[s.twin[axis]])
    return 0


cdef dict batch_shapes(Signature s, Array **arrays, const Placement *placement):
    cdef const Parameter *p
    cdef int i, core_ndim, start
    shapes = {}
    for i in range(s.results, s.count):
        if arrays[i]:
            p, shape = &s.parameters[i], (<object>arrays[i]).shape
            core_ndim = own_core_ndim(p, arrays[i])
            start = core_start(p, len(shape), core_ndim, placement)
            shapes[s.names[i]] = shape[:start] + shape[start + core_ndim:]
    return shapes


cdef int refuse_length(Signature s, const Operands *o, Array **arrays, int index, int axis,
                       const Placement *placement) except -1:
    cdef const Parameter *p = &s.parameters[index]
    cdef int i
    known = {s.labels[i]: o.size[s.twin[i]] for i in range(s.core_ndim)}
    for i in range(s.results, s.count):
        if arrays[i]:
            array = <object>arrays[i]
            known[s.names[i]] = (
                array.swapaxes(-1, -2) if placement.transposed >> i & 1 else array
            ).shape
    labels = [s.labels[p.axes[i]] for i in range(p.ndim)]
    _checks.refuse_length(s.names[index], labels, s.labels[axis], p.addend, s.mismatches, known)


cdef inline int result_core_ndim(const Parameter *p, const Placement *placement) noexcept:
    return p.ndim - (placement.absent >> p.axes[p.ndim - 1] & 1 if p.last_is_optional else 0)


cdef int fill_result_shape(Signature s, const Operands *o, int index, const Placement *placement,
                           Size *shape) except -1:
    """Returns the number of axes."""
    cdef const Parameter *p = &s.parameters[index]
    cdef int axis, core_ndim = result_core_ndim(p, placement)
    cdef int ndim = o.ndim - o.core_ndim + core_ndim
    for axis in range(ndim):
        shape[axis] = o.size[call_axis(o, p, index, ndim, core_ndim, axis, placement)]
    return ndim


cdef tuple result_shape(Signature s, const Operands *o, int index, const Placement *placement):
    cdef Size[MAX_AXES] shape
    return tuple([shape[i] for i in range(fill_result_shape(s, o, index, placement, shape))])


cdef inline frozenset allowed_types(Signature s, const Parameter *p):
    if s.result_types is not None:
        return s.result_types
    return STORED_TYPES if p.stored else REAL_RESULT_TYPES if p.real else COMPLEX_TYPES


cdef cnp.dtype checked_type(name, dtype, frozenset allowed):
    found = known_types.get(dtype) if type(dtype) is type or isinstance(dtype, cnp.dtype) else None
    if found is None or found not in allowed:
        return _dtypes.checked(name, _tensors.numpy_dtype(dtype), allowed)
    return <cnp.dtype>found


cdef bint make_results(Call call, const Operands *o, dtype, const Placement *placement) except -1:
    """Check each `out`, or make the result. Returns whether any is in double precision.

    `dtype` is for the complex or stored results, if there are any. Real results
    beside those follow their precision.
    """
    cdef Signature s = call.signature
    cdef const Parameter *own = &s.parameters[0]
    cdef const Parameter *p
    cdef Size[MAX_AXES] shape
    cdef cnp.dtype chosen, asked = None
    cdef bint in_double = False, is_own
    cdef int i, ndim
    for i in range(s.results):
        if not s.parameters[i].real or s.parameters[i].stored:
            own = &s.parameters[i]
    if dtype is not None:
        asked = checked_type("dtype", dtype, allowed_types(s, own))
    if s.results > 1 and call.out is not None:
        _checks.require_outs(call.out, s.names[:s.results])
    for i in range(s.results):
        p = &s.parameters[i]
        is_own = p.real == own.real and p.stored == own.stored
        ndim = fill_result_shape(s, o, i, placement, shape)
        if call.out is None:
            chosen = asked if is_own and dtype is not None else default_type(call, p, own, asked)
            if call.as_tensors:
                _tensors.check_result_type(chosen)
            hold(call, i, allocate(ndim, shape, chosen))
        else:
            out = call.out[i] if s.results > 1 else call.out
            hold(call, i, checked_out(out, ndim, shape, asked if is_own else None,
                                      allowed_types(s, p)))
        in_double |= itemsize_of(call.arrays[i]) > (4 if p.real else 8)
    return in_double


cdef inline cnp.dtype default_type(Call call, const Parameter *p, const Parameter *own,
                                   cnp.dtype asked):
    cdef cnp.dtype dtype = call.promoted
    if p.stored:
        dtype = _dtypes.promote_real(call.common)
    elif p.real:
        dtype = dtype if asked is None else asked
        if dtype.itemsize <= 16:
            return dtype_of(FLOAT64 if dtype.itemsize == 16 and not own.stored else FLOAT32)
    elif dtype.itemsize <= 16:
        return dtype
    allowed = allowed_types(call.signature, p)
    if dtype not in allowed:
        raise TypeError(
            f"a result of type {dtype} is not supported: "
            f"choose one of {_dtypes.names(allowed)} with dtype="
        )
    return dtype


cdef cnp.ndarray checked_out(out, int ndim, const Size *shape, cnp.dtype dtype, frozenset allowed):
    if not (cnp.PyArray_Check(out) or _tensors.is_tensor(out) or isinstance(out, Wrapped)):
        refuse_device_array("out", out)
        raise TypeError(f"out must be an array or a tensor, got {type(out).__name__}")
    cdef cnp.ndarray array = as_stored("out", out)
    cdef bint fits = array.ndim == ndim and (
        array.descr is dtype or (dtype is None and array.descr in allowed)
    )
    cdef int axis
    for axis in range(ndim if fits else 0):
        fits &= array.shape[axis] == shape[axis]
    if not fits:
        _checks.require_fit(np.shape(array), array.descr,
                            tuple([shape[axis] for axis in range(ndim)]), dtype, allowed)
    if not cnp.PyArray_ISONESEGMENT(array) and not has_nested_axes(array):
        _checks.require_no_self_overlap(array)
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("out must be writable, got a read-only array")
    return array


cdef bint has_nested_axes(cnp.ndarray array) noexcept:
    """Whether each step of an axis passes all the shorter steps, so that no two elements meet."""
    cdef Size span
    cdef int axis, other
    for axis in range(array.ndim):
        span = cnp.PyArray_ITEMSIZE(array)
        for other in range(array.ndim):
            if other != axis and labs(array.strides[other]) <= labs(array.strides[axis]):
                span += labs(array.strides[other]) * (array.shape[other] - 1)
        if array.shape[axis] > 1 and labs(array.strides[axis]) < span:
            return False
    return True


cdef object foreign_owner(cnp.ndarray array):
    """What keeps its memory alive, or None if NumPy allocated that."""
    if cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_OWNDATA):
        return None
    if not cnp.PyArray_BASE(array):
        return array
    owner = <object>cnp.PyArray_BASE(array)
    if not cnp.PyArray_Check(owner):
        # NumPy's as_strided puts an object of its own between two arrays.
        inner = owner.obj if type(owner) is memoryview else getattr(owner, "base", None)
        owner = owner if inner is None else inner
    return foreign_owner(owner) if cnp.PyArray_Check(owner) else owner


cdef inline object file_map_of(cnp.ndarray array, bint is_result):
    owner = foreign_owner(array)
    if owner is None or not cnp.PyArray_SIZE(array):
        return None
    cdef (Size, Size) span = bounds(<Array *>array)
    cdef volatile char *first = array.data
    if is_result:
        # A write leaves a page of a file only in a shared map, and no other can reach an input.
        first[0] = first[0]
        span = <Size>first, <Size>first + 1
    return _mappings.file_map(span[0], span[1], owner)


cdef int protect_inputs(Call call) except -1:
    """Copy each input that filling a result could change before it is read."""
    cdef Signature s = call.signature
    cdef (Size, Size) written, read
    cdef cnp.ndarray result, array, alias
    cdef int i, j
    for j in range(s.results):
        result = <cnp.ndarray>call.arrays[j]
        written, target = bounds(call.arrays[j]), file_map_of(result, True)
        for i in range(j + 1, s.count):
            if not call.arrays[i]:
                continue
            array = alias = <cnp.ndarray>call.arrays[i]
            source = file_map_of(array, False) if target is not None and target.is_shared else None
            if source is not None and source.file == target.file:
                # The alias is where the array would lie in the result's map.
                alias = view_at(array.data + <Size>(target.origin - source.origin), array.descr,
                                array.ndim, <const Size *>array.shape, <const Size *>array.strides)
                cnp.set_array_base(alias, result)
            read = bounds(<Array *>alias)
            if read[1] <= written[0] or written[1] <= read[0]:
                continue
            if i < s.results:
                if np.shares_memory(result, alias):
                    raise ValueError("the arrays of out must not overlap each other")
            elif (s.parameters[i].in_place and is_same_view(alias, result)
                  and (source is None or source.is_shared)):
                # An operator can tell only by the address that it has overwritten its input.
                hold(call, i, alias)
            else:
                hold(call, i, _checks.apart_from(array, alias, result))
    return 0


cdef int follow_order(Signature s, const Operands *o, cnp.ndarray result,
                      const Placement *placement) except -1:
    """Sort the axes of a new result as NumPy does: an axis moves inwards past another if the
    inputs that vary along both all step less along it."""
    cdef int[MAX_AXES] order, axes
    cdef int i, j, place, verdict, ndim = result.ndim
    cdef Size step = cnp.PyArray_ITEMSIZE(result)
    cdef bint is_moved = False
    for i in reversed(range(ndim)):
        axes[i] = call_axis(o, &s.parameters[0], 0, ndim, s.parameters[0].ndim, i, placement)
        place = i
        for j in range(i + 1, ndim):
            verdict = compare_steps(o, axes[i], axes[order[j]])
            if verdict > 0:
                break
            place = j if verdict else place
        for j in range(i, place):
            order[j] = order[j + 1]
        order[place], is_moved = i, is_moved or place != i
    if is_moved and cnp.PyArray_SIZE(result):
        for j in reversed(range(ndim)):
            result.strides[order[j]], step = step, step * result.shape[order[j]]
        cnp.PyArray_UpdateFlags(result, cnp.NPY_ARRAY_UPDATE_ALL)
    return 0


cdef inline int compare_steps(const Operands *o, int axis, int other) noexcept:
    """It is 1 if any input steps as far along `axis`, else -1 if any steps less, and else 0."""
    cdef int i, verdict = 0
    for i in range(o.results, o.count):
        if o.operand[i].stride[axis] and o.operand[i].stride[other]:
            if labs(o.operand[i].stride[axis]) >= labs(o.operand[i].stride[other]):
                return 1
            verdict = -1
    return verdict


cdef int describe(Signature s, Operands *o, int index, Array *array,
                  const Placement *placement) except -1:
    leave_out(o, index)
    if not array:
        return 0
    cdef const Parameter *p = &s.parameters[index]
    cdef Operand *operand = &o.operand[index]
    cdef int j, axis, ndim = ndim_of(array)
    cdef int core_ndim = (
        result_core_ndim(p, placement) if index < s.results else own_core_ndim(p, array)
    )
    operand.data, operand.dtype, operand.real = data_of(array), <PyObject *>type_of(array), p.real
    operand.format, operand.itemsize = format_of(<cnp.dtype>operand.dtype), itemsize_of(array)
    for j in range(ndim):
        if shape_of(array)[j] != 1:
            axis = call_axis(o, p, index, ndim, core_ndim, j, placement)
            operand.stride[axis] = strides_of(array)[j]
            if axis < o.core_ndim:
                operand.core |= 1 << axis
    return 0
