// libnnopbase.so: tensor descriptors.
#include "double.h"

extern "C" {

aclTensor *aclCreateTensor(const int64_t *view, uint64_t view_rank, int type,
                           const int64_t *strides, int64_t offset, int format,
                           const int64_t *storage, uint64_t storage_rank, void *data) {
    const twin::Call call(__func__);
    if (call.status) return nullptr;
    REQUIRE(data && uintptr_t(data) % 32 == 0, "a tensor that is not aligned to 32 bytes");
    REQUIRE(format == 2, "a format other than ND");
    // SiP would ignore any difference between the view and the storage.
    REQUIRE(offset == 0 && view_rank == storage_rank && view_rank > 0, "a tensor that is a view");
    int64_t step = 1;
    for (int axis = view_rank; axis-- > 0; step *= view[axis])
        REQUIRE(view[axis] == storage[axis] && (!strides || strides[axis] == step),
                "a tensor that is a view");
    auto *tensor = new aclTensor{{storage, storage + storage_rank}, type, data};
    twin::track(tensor, "tensor");
    return tensor;
}

int32_t aclDestroyTensor(const aclTensor *tensor) {
    if (tensor) twin::forget(tensor, "tensor");
    return twin::Call(__func__).status;
}
}
