// The steps of split transforms as tasks, which threads can share.
#pragma once

#include "transform.h"

namespace sipblas {
namespace {

// A task copies so many points of each transform.
constexpr Size COPIED_POINTS = 4096;

Size shared_bytes(const fft::Transform *t, Size count) {
    return uintptr_t(Workspace(*t, {nullptr}, count, count).end);
}

Size step_scratch(const fft::Transform *t) {
    Scratch scratch = {nullptr};
    take_groups(scratch, *t->plan);
    return uintptr_t(scratch.next);
}

Size count_tasks(const fft::Transform *t, Size count, int step) {
    const fft::Plan &plan = *t->plan;
    if (step == fft::GATHER || step == fft::SCATTER) {
        const fft::End &end = step == fft::GATHER ? t->in : t->out;
        return is_direct(plan, end.view) ? 0 : ceil_div(end.length, COPIED_POINTS);
    }
    if (step == fft::ROWS) return count * ceil_div(plan.first.n, width_of(plan, plan.second));
    if (step == fft::COLUMNS_BACK && !t->spectrum) return 0;
    return count * ceil_div(plan.second.n, width_of(plan, plan.first));
}

void run_task(const fft::Transform *t, Size count, int step, Size task, char *shared,
              char *scratch) {
    const fft::Plan &plan = *t->plan;
    Workspace space(*t, {shared}, count, count);
    const bool reads = step <= fft::COLUMNS;
    const fft::End &end = reads ? t->in : t->out;
    View given = end.view, staged = dense_view(space.staging[!reads], plan);
    if (step == fft::GATHER || step == fft::SCATTER) {
        const Size first = task * COPIED_POINTS;
        given.data += first * given.stride[2], staged.data += first * staged.stride[2];
        return copy_points(reads ? staged : given, reads ? given : staged, count,
                           min(end.length - first, COPIED_POINTS));
    }
    const Size each = count_tasks(t, 1, step), index = task / each;
    const Size first = task % each * width_of(plan, step == fft::ROWS ? plan.second : plan.first);
    const View view = from_transform(is_direct(plan, given) ? given : staged, index);
    space.groups = reinterpret_cast<Planar *>(scratch);
    space.middle += index * middle_points(plan);
    const Runner runner(*t, space);
    Stretches ahead;
    if (step == fft::COLUMNS) runner.down_columns(view, first, ahead);
    if (step == fft::ROWS) runner.along_rows(view, first, ahead);
    if (step == fft::COLUMNS_BACK) runner.up_columns(view, first, ahead);
}

}  // namespace
}  // namespace sipblas
