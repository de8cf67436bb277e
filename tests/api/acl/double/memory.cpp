// Device memory. Its addresses are pages that fault, and its bytes are elsewhere.
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "double.h"

using namespace twin;

namespace {

enum Kind { HOST_TO_DEVICE = 1, DEVICE_TO_HOST, DEVICE_TO_DEVICE };

struct Allocation {
    int device;
    size_t size;
    std::vector<char> bytes;  // as far as they have been used
};
std::map<uintptr_t, Allocation> allocations;

size_t total() { return std::stoull(setting("DOUBLE_MEMORY", "4294967296")); }

size_t unused() {
    size_t size = total();
    for (const auto &[address, allocation] : allocations)
        if (allocation.device == device()) size -= allocation.size;
    return size;
}

}  // namespace

char *twin::contents(Span span) {
    auto found = allocations.upper_bound(uintptr_t(span.address));
    REQUIRE(found != allocations.begin(), "not live device memory");
    auto &[start, allocation] = *--found;
    const size_t offset = uintptr_t(span.address) - start;
    REQUIRE(offset + span.size <= allocation.size, "not live device memory");
    REQUIRE(allocation.device == device(), "another device's memory");
    // All ones is NaN in every type.
    if (allocation.bytes.size() < offset + span.size)
        allocation.bytes.resize(offset + span.size, char(-1));
    return allocation.bytes.data() + offset;
}

int twin::allocate(void **address, size_t size) {
    if (size == 0) return refuse(INVALID_PARAM, "the size is 0");
    if (size > unused()) return refuse(207001, "out of device memory");
    // Never unmapped, so never reused; and aligned no better than the vendor promises.
    void *pages = mmap(nullptr, size + 64, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED, "the host is out of addresses");
    *address = static_cast<char *>(pages) + 64;
    allocations[uintptr_t(*address)] = {device(), size, {}};
    track(*address, "allocation");
    return 0;
}

void twin::release(void *address) {
    forget(address, "allocation");
    const Span whole = {address, allocations[uintptr_t(address)].size};
    REQUIRE(allocations[uintptr_t(address)].device == device(), "another device's memory");
    REQUIRE(!is_queued(whole, true), "memory was freed while queued work needs it");
    allocations.erase(uintptr_t(address));
}

extern "C" {

int aclrtMalloc(void **address, size_t size, int policy) {
    ENTER;
    REQUIRE(policy >= 0 && policy <= 2, "an unknown allocation policy");
    return allocate(address, size);
}

int aclrtFree(void *address) {
    ENTER;
    release(address);
    return 0;
}

int aclrtGetMemInfo(int attribute, size_t *free, size_t *all) {
    ENTER;
    REQUIRE(attribute == 1, "not HBM");
    device();
    *free = unused(), *all = total();
    return 0;
}

int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, int kind) {
    ENTER;
    REQUIRE(size <= room, "a copy larger than its destination");
    REQUIRE(kind >= HOST_TO_DEVICE && kind <= DEVICE_TO_DEVICE, "an unexpected kind of copy");
    const Span source = {from, size}, target = {to, size};
    REQUIRE(!is_queued(source, false) && !is_queued(target, true),
            "a blocking copy races with queued work");
    // The first look at a span may move the bytes of its allocation.
    if (kind != DEVICE_TO_HOST) contents(target);
    const void *bytes = kind == HOST_TO_DEVICE ? from : contents(source);
    memcpy(kind == DEVICE_TO_HOST ? to : contents(target), bytes, size);
    return 0;
}

int aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size, int kind, void *stream) {
    ENTER;
    REQUIRE(size <= room && kind == DEVICE_TO_DEVICE, "an unexpected queued copy");
    REQUIRE(setting("DOUBLE_VERSION", "9.1.0").compare(0, 4, "9.0.") ||
                (uintptr_t(to) | uintptr_t(from)) % 64 == 0,
            "a queued copy that is not aligned to 64 bytes");
    const Span source = {from, size}, target = {to, size};
    enqueue(stream,
            {{source}, {target}, [=] { memcpy(contents(target), contents(source), size); }});
    return 0;
}

int aclrtMemsetAsync(void *to, size_t room, int32_t value, size_t size, void *stream) {
    ENTER;
    REQUIRE(size <= room, "a fill larger than its destination");
    enqueue(stream, {{}, {{to, size}}, [=] { memset(contents({to, size}), value, size); }});
    return 0;
}
}
