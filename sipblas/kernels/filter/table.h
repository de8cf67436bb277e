// Filters along one axis, computed term by term; and the ends of the transforms in a spectrum.
#pragma once

#include "../common/types.h"

namespace sipblas::filter {

// Rows of a signal, one for each lane. In the view, stride[1] leads to the next lane's signal and
// stride[2] to the next sample. Each lane starts `hop` samples after the one before.
struct Signal {
    View view;
    Size length, hop;
};

// With t = o * down + offset, out[o] is the sum over q of taps[t % up][q] * x[t / up - depth + 1 +
// q].
struct Polyphase {
    Signal x, out;
    const float *taps;
    Size phases, depth;  // of the taps. The last phase also stands for any later one
    bool complex_taps;
    Size up, down, offset;
    // The outputs of the first lane. Those past the end are dropped.
    Size first, count, lanes;
};

// out[i] is the sum over j of weights[j] * x[floor(positions[i]) - taps / 2 + 1 + j].
struct Interpolation {
    Run x, positions, out;  // with any step; the positions are finite doubles
    Size length, count;
    // Each of phases + 1 fractions has each weight twice, and then zeros up to `pitch` floats.
    const float *table;
    Size phases, taps, pitch;
    bool blends;  // between the two nearest rows; else the nearest is taken
};

// In the views, stride[1] leads to the next signal and stride[2] to the next sample.
struct Recursion {
    View x, out;  // Without out.data, only the state is wanted.
    // A signal has one part, or two if it is complex. Together they fill at most a vector.
    Size signals, parts, length;
    const double *sections;  // Each of `count` is b0, b1, b2, 1, a1, a2.
    Size count;
    // A signal has two delays for each section, each with its parts, as doubles. They are updated.
    char *state;
    Size state_stride;
};

struct Table {
    Size lanes;  // at most, in one call of `polyphase`
    // The outputs of a lane that are best computed at once.
    Size (*chunk)(const Polyphase *filter);
    Size (*scratch)(const Polyphase *filter);
    void (*polyphase)(const Polyphase *filter, char *scratch);
    Scalar (*sample)(const Run *x, Size index);
    // The scratch holds `pitch` floats.
    void (*interpolate)(const Interpolation *interpolation, char *scratch);
    Size (*recursion_scratch)(Size sections);
    void (*recurse)(const Recursion *recursion, char *scratch);
    // Multiplies rows of n real numbers or parts by a window, after it `centres` each on its mean.
    void (*taper)(const Rows *x, Size rows, Size n, const float *window, bool centres,
                  const Rows *out);
    // Gives half + 1 frequencies of real signals, from the transforms of their samples in pairs.
    // `half` fills a vector, and each row of z has space for one more number.
    void (*untangle)(const Rows *z, Size rows, Size half, const Scalar *twiddles, const Rows *out);
};

}  // namespace sipblas::filter
