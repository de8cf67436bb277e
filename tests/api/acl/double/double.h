// A test double of AscendCL and SiP. It is stricter than the hardware: whatever could corrupt
// memory, leak or race there ends the process here. It says nothing about speed.
//
// The environment shapes it: DOUBLE_CHIP, DOUBLE_DEVICES, DOUBLE_MEMORY (bytes on each device),
// DOUBLE_CUBE_CORES, DOUBLE_VECTOR_CORES, DOUBLE_VERSION (of the runtime), DOUBLE_SIP (its release)
// and DOUBLE_GENERATION ("older" frees a workspace with its plan, and "later" does not).
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <vector>

struct aclTensor {
    std::vector<int64_t> storage;
    int type;
    void *data;
};

namespace twin {

constexpr int INVALID_PARAM = 100000, INTERNAL_ERROR = 500000;
constexpr int FLOAT32 = 0, FLOAT16 = 1, COMPLEX64 = 16, COMPLEX32 = 33;
// Injected in place of a status.
constexpr int THROW = -1;

[[noreturn]] void punish(const std::string &offence);
#define REQUIRE(condition, offence) ((condition) ? void() : twin::punish(offence))

std::string setting(const char *name, const char *otherwise);

// Opens every function: it takes the one lock, counts the call, and gives any injected status.
struct Call {
    explicit Call(const char *name);
    std::unique_lock<std::recursive_mutex> lock;
    int status;
};
#define ENTER                  \
    twin::Call call(__func__); \
    if (call.status) return call.status

int refuse(int status, const std::string &message);
const char *take_message();

// Every handle has a kind, and none is given out twice, so that a stale one is always noticed.
void track(const void *object, const char *kind);
void forget(const void *object, const char *kind);
bool is_live(const void *object, const char *kind);
template <class T>
T &live(const void *object, const char *kind) {
    REQUIRE(is_live(object, kind), std::string("not a live ") + kind);
    return *static_cast<T *>(const_cast<void *>(object));
}

// The calling thread's.
int device();
const void *context();
int synchronize_context();

struct Span {
    const void *address;
    size_t size;
    bool overlaps(const Span &other) const {
        const auto start = uintptr_t(address), other_start = uintptr_t(other.address);
        return start < other_start + other.size && other_start < start + size;
    }
};

// The bytes behind a span of the current device's memory, whose own addresses fault.
char *contents(Span span);
int allocate(void **address, size_t size);
void release(void *address);

// `run` is called when the stream is waited for, and never sooner.
struct Work {
    std::vector<Span> reads, writes;
    std::function<void()> run;
};
void enqueue(void *stream, Work work);
// Whether queued work writes the span, or with `reading` even reads it.
bool is_queued(Span span, bool reading);

// SiP asks anew at each launch.
inline int cores(bool vector) {
    return std::stoi(vector ? setting("DOUBLE_VECTOR_CORES", "48")
                            : setting("DOUBLE_CUBE_CORES", "24"));
}
void require_chip(const std::set<std::string> &others = {});
// Without ASCEND_HOME_PATH, SiP finds no data on the chip.
bool has_kernels();
Span span_of(const aclTensor *handle, int type, const std::vector<int64_t> &shape);
// Makes the work use a span as scratch, and leave NaN in it.
void scribble(Work &work, Span span);

}  // namespace twin
