"""Tables of roots of unity whose phase is a quadratic: Bluestein's chirps, and ramps."""

cimport numpy as cnp
from libc.math cimport M_PI_2, cos, sin

from sipblas._machine._threads cimport run_tasks
from sipblas.kernels.common.types cimport Size, ceil_div

cnp.import_array()

cdef enum:
    # A task steps through so many by products, which err by 2**-52 times its square.
    RUN = 1024
    # This is an estimate, for each point.
    CYCLES = 8

cdef struct Root:
    double re, im

cdef struct Job:
    char *data
    Size stride, length, square, linear, period


def fill_chirp(cnp.ndarray out, Size square, Size linear, Size period, int workers):
    """out[j] = exp(-2 pi i (square * j**2 + linear * j) / period), in complex64."""
    cdef Job job = Job(out.data, out.strides[0], out.shape[0], square, linear, period)
    run_tasks(fill_run, &job, ceil_div(job.length, RUN), workers, 0, <double>CYCLES * job.length)
    return out


cdef Root root(Size turns, Size period) noexcept nogil:
    """Those on the axes are exact."""
    cdef Size quarters = 4 * ((turns % period + period) % period), _turn
    cdef double angle = M_PI_2 * (quarters % period) / period
    cdef Root z = Root(cos(angle), 0 - sin(angle))
    for _turn in range(quarters // period):
        z = Root(z.im, 0 - z.re)
    return z


cdef inline Root times(Root a, Root b) noexcept nogil:
    return Root(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


cdef void fill_run(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size j, first = index * RUN
    cdef Root z = root((job.square * first + job.linear) * first, job.period)
    cdef Root step = root(job.square * (2 * first + 1) + job.linear, job.period)
    cdef Root bend = root(2 * job.square, job.period)
    cdef float *to
    for j in range(first, min(first + RUN, job.length)):
        to = <float *>(job.data + j * job.stride)
        to[0], to[1] = z.re, z.im
        z, step = times(z, step), times(step, bend)
