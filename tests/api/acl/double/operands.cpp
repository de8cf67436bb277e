// What all of SiP's operators ask of the chip and of their tensors.
#include <algorithm>

#include "double.h"

namespace twin {

void require_chip(const std::set<std::string> &others) {
    const std::set<std::string> with_all = {"Ascend910B1", "Ascend910B4", "Ascend910_9391"};
    const std::string chip = setting("DOUBLE_CHIP", "Ascend910B4");
    REQUIRE(with_all.count(chip) || others.count(chip), "this chip lacks the operator");
}

bool has_kernels() { return !setting("ASCEND_HOME_PATH", "").empty(); }

Span span_of(const aclTensor *handle, int type, const std::vector<int64_t> &shape) {
    const aclTensor &tensor = live<aclTensor>(handle, "tensor");
    REQUIRE(tensor.type == type, "a tensor of the wrong type");
    REQUIRE(tensor.storage == shape, "a tensor of the wrong shape");
    size_t size = type == COMPLEX64 ? 8 : type == FLOAT16 ? 2 : 4;
    for (const int64_t length : shape) size *= length;
    REQUIRE(size > 0, "an empty tensor");
    return {tensor.data, size};
}

void scribble(Work &work, Span span) {
    work.writes.push_back(span);
    work.run = [span, run = work.run] { run(), std::fill_n(contents(span), span.size, -1); };
}

}  // namespace twin
