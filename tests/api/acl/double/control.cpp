// The books of the double, and the functions by which tests read them and inject failures.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <utility>

#include "double.h"

namespace twin {
namespace {

std::recursive_mutex mutex;
std::map<std::string, long> calls;
std::map<const void *, std::string> objects;
thread_local std::string message, message_read;
thread_local int last_error;
pid_t owner;

struct {
    std::string call;
    long skip;
    int status;
} injected;

}  // namespace

void punish(const std::string &offence) {
    fprintf(stderr, "the double caught: %s\n", offence.c_str());
    _exit(70);
}

std::string setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

Call::Call(const char *name) : lock(mutex), status(0) {
    REQUIRE(!owner || owner == getpid(), std::string(name) + " in a forked child");
    owner = getpid();
    ++calls[name], ++calls[""];
    if (!injected.status || !(injected.call.empty() || injected.call == name) || injected.skip--)
        return;
    std::swap(status, injected.status);
    if (status == THROW && name != std::string("kernel"))
        throw std::runtime_error("an injected exception");
    refuse(status, "an injected failure");
}

int refuse(int status, const std::string &reason) {
    message = reason;
    return last_error = status;
}

const char *take_message() {
    message_read = std::move(message);
    message.clear();
    return message_read.empty() ? nullptr : message_read.c_str();
}

void track(const void *object, const char *kind) { objects[object] = kind; }

void forget(const void *object, const char *kind) {
    std::lock_guard lock(mutex);
    live<char>(object, kind);
    objects.erase(object);
}

bool is_live(const void *object, const char *kind) {
    const auto found = objects.find(object);
    return found != objects.end() && found->second == kind;
}

extern "C" {

int aclrtGetLastError(int level) {
    REQUIRE(level == 0, "only a thread has a last error");
    return std::exchange(last_error, 0);
}

// After `skip` more calls of this function, or of any if it is "", one returns `status`.
void double_fail(const char *call, long skip, int status) {
    std::lock_guard lock(mutex);
    injected = {call, skip, status};
}

long double_calls(const char *call) {
    std::lock_guard lock(mutex);
    return calls[call];
}

long double_live(const char *kind) {
    std::lock_guard lock(mutex);
    long count = 0;
    for (const auto &[object, its_kind] : objects) count += its_kind == kind;
    return count;
}

void double_check_leaks() {
    if (owner != getpid()) return;
    for (const auto &[object, kind] : objects) punish("a leaked " + kind);
}
}

static struct AtExit {
    ~AtExit() { double_check_leaks(); }
} at_exit;

}  // namespace twin
