"""Tells whether memory has changed, without a copy of it, and on all threads."""

import numpy as np

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from sipblas._machine._threads cimport run_tasks
from sipblas.kernels.common.types cimport Size, ceil_div

cdef extern from * nogil:
    """
    static inline uint64_t sipblas_mix(uint64_t a, uint64_t b) {
        const __uint128_t product = __uint128_t(a) * b;
        return uint64_t(product) ^ uint64_t(product >> 64);
    }
    """
    uint64_t mix "sipblas_mix"(uint64_t a, uint64_t b)

cdef enum:
    PIECE = 1 << 18  # bytes in a task
    WORDS = 8  # in a step
    BYTES_PER_CYCLE = 8  # an estimate

# These are the fractions of the square roots of 2 and 3, so they are neither small nor sparse.
cdef uint64_t FIRST = 0x6A09E667F3BCC909, SECOND = 0xBB67AE8584CAA73B

cdef struct Piece:
    const char *data
    Size bytes
    uint64_t state


cdef inline uint64_t absorbed(uint64_t state, const uint64_t *words) noexcept nogil:
    """Four multiplications overlap, and the state makes each depend on all that came before."""
    cdef uint64_t a = mix(words[0] ^ FIRST, words[1] ^ state)
    cdef uint64_t b = mix(words[2] ^ SECOND, words[3] ^ state)
    cdef uint64_t c = mix(words[4] ^ (FIRST + SECOND), words[5] ^ state)
    cdef uint64_t d = mix(words[6] ^ (FIRST * SECOND), words[7] ^ state)
    return (a + b) ^ (c + d)


cdef void sum_piece(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef Piece *piece = <Piece *>shared + index
    cdef uint64_t words[WORDS]
    cdef uint64_t state = piece.state
    cdef Size rest = piece.bytes % sizeof(words), i
    for i in range(piece.bytes // <Size>sizeof(words)):
        memcpy(words, piece.data + i * sizeof(words), sizeof(words))
        state = absorbed(state, words)
    words[:] = [0, 0, 0, 0, 0, 0, 0, 0]
    memcpy(words, piece.data + piece.bytes - rest, rest)
    piece.state = absorbed(state, words)


def checksums(list ranges, int workers):
    """64 bits for each pair of an address and its bytes. They are proof against accident only."""
    cdef Size count = 0, total = 0, at = 0, address, size, i
    for _, size in ranges:
        count, total = count + ceil_div(size, PIECE), total + size
    cdef Size[::1] memory = np.empty((count + 1) * sizeof(Piece) // sizeof(Size), np.intp)
    cdef Piece *pieces = <Piece *>&memory[0]
    for address, size in ranges:
        for i in range(ceil_div(size, PIECE)):
            pieces[at] = Piece(<char *>address + i * PIECE, min(size - i * PIECE, PIECE),
                               mix(FIRST + i, SECOND))
            at += 1
    run_tasks(sum_piece, pieces, count, workers, 0, <double>total / BYTES_PER_CYCLE)
    cdef uint64_t checksum
    found = []
    for _, size in ranges:
        checksum = size
        for i in range(ceil_div(size, PIECE)):
            checksum += pieces[i].state
        pieces += ceil_div(size, PIECE)
        found.append(checksum)
    return found
