// Initialisation, devices and contexts.
#include "double.h"

using namespace twin;

namespace {

// An object stands for each reference, so that one that is never dropped counts as a leak.
std::vector<char *> initializations;
struct Context {
    int device;
    std::vector<char *> references;
} shared[8];
thread_local Context *current;

void add(std::vector<char *> &references, const char *kind) {
    track(references.emplace_back(new char), kind);
}

void drop(std::vector<char *> &references, const char *kind) {
    REQUIRE(!references.empty(), std::string("there is no ") + kind + " to drop");
    forget(references.back(), kind);
    references.pop_back();
}

int device_count() {
    REQUIRE(!initializations.empty(), "a call outside aclInit and aclFinalize");
    return std::stoi(setting("DOUBLE_DEVICES", "2"));
}

}  // namespace

int twin::device() {
    device_count();
    REQUIRE(current && !current->references.empty(), "this thread has no context");
    return current->device;
}

const void *twin::context() {
    device();
    return current;
}

extern "C" {

int aclInit(const char *) {
    ENTER;
    add(initializations, "initialization");
    return initializations.size() > 1 ? refuse(100002, "already initialised") : 0;
}

int aclFinalize() {
    ENTER;
    REQUIRE(initializations.size() == 1, "aclFinalize while another library uses the runtime");
    drop(initializations, "initialization");
    return 0;
}

#ifndef OLD_RUNTIME
int aclFinalizeReference(uint64_t *remaining) {
    ENTER;
    drop(initializations, "initialization");
    if (remaining) *remaining = initializations.size();
    return 0;
}

int aclsysGetVersionStr(char *package, char *version) {
    ENTER;
    if (package != std::string("runtime")) return refuse(100003, "no such package");
    version[setting("DOUBLE_VERSION", "9.1.0").copy(version, 127)] = 0;
    return 0;
}

int aclrtGetResInCurrentThread(int resource, uint32_t *count) {
    ENTER;
    REQUIRE(resource == 0 || resource == 1, "an unknown resource");
    device();
    *count = cores(resource);
    return 0;
}
#endif

const char *aclGetRecentErrMsg() { return take_message(); }

const char *aclrtGetSocName() {
    static const std::string name = setting("DOUBLE_CHIP", "Ascend910B4");
    return Call(__func__).status ? nullptr : name.c_str();
}

int aclrtGetDeviceCount(uint32_t *count) {
    ENTER;
    *count = device_count();
    return 0;
}

int aclrtSetDevice(int32_t index) {
    ENTER;
    if (index < 0 || index >= device_count()) return refuse(107001, "no such device");
    current = &shared[index];
    current->device = index;
    add(current->references, "device reference");
    return 0;
}

int aclrtResetDevice(int32_t index) {
    ENTER;
    REQUIRE(index >= 0 && index < device_count(), "no such device to reset");
    drop(shared[index].references, "device reference");
    return 0;
}

int aclrtGetDevice(int32_t *index) {
    ENTER;
    if (!current) return refuse(107002, "this thread has no context");
    *index = current->device;
    return 0;
}

int aclrtGetCurrentContext(void **context) {
    ENTER;
    if (!current || current->references.empty()) return refuse(107002, "no context");
    *context = current;
    return 0;
}

int aclrtSetCurrentContext(void *context) {
    ENTER;
    if (!context) return refuse(INVALID_PARAM, "the context is null");
    current = static_cast<Context *>(context);
    device();
    return 0;
}

int aclrtCreateContext(void **context, int32_t index) {
    ENTER;
    if (index < 0 || index >= device_count()) return refuse(107001, "no such device");
    *context = current = new Context{index, {}};
    add(current->references, "context");
    return 0;
}

int aclrtDestroyContext(void *context) {
    ENTER;
    drop(static_cast<Context *>(context)->references, "context");
    return 0;
}

// Like the vendor's, it takes the faults of every stream in the context.
int aclrtSynchronizeDevice() {
    ENTER;
    return synchronize_context();
}
}
