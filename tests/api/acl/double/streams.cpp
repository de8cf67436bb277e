// Streams and events. Work runs as late as it may, which is when missing order shows.
#include <atomic>
#include <chrono>
#include <deque>
#include <set>
#include <thread>

#include "double.h"

using namespace twin;

namespace {

struct Stream {
    const void *context;
    int fault;
    std::deque<Work> queued;
};

struct Event {
    const void *context;
    int awaited;
    Stream *stream;
    // The clock is the count of kernels run, one millisecond each.
    long time = -1;
};

std::set<Stream *> streams;
long kernels_run;
enum Gate { OPEN, CLOSED, WAITED_AT };
std::atomic<Gate> gate;

template <class T>
T &own(void *handle, const char *kind) {
    T &object = live<T>(handle, kind);
    REQUIRE(object.context == context(), std::string("another context's ") + kind);
    return object;
}

void run_next(Stream &stream) {
    const Work work = std::move(stream.queued.front());
    stream.queued.pop_front();
    if (!work.writes.empty()) {
        ++kernels_run;
        if (const int status = Call("kernel").status) return void(stream.fault = status);
    }
    work.run();
}

void reach(Event &event) {
    while (event.time < 0) run_next(*event.stream);
}

int synchronize(Stream &stream) {
    while (!stream.queued.empty()) run_next(stream);
    const int fault = stream.fault;
    stream.fault = 0;
    return fault ? refuse(fault, "a kernel faulted") : 0;
}

void pass_gate() {
    Gate closed = CLOSED;
    if (!gate.compare_exchange_strong(closed, WAITED_AT)) return;
    for (int waited = 0; gate != OPEN; ++waited) {
        REQUIRE(waited < 60000, "no other thread ran during a wait");
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

}  // namespace

void twin::enqueue(void *stream, Work work) {
    for (const Span &read : work.reads) contents(read);
    for (const Span &written : work.writes) {
        contents(written);
        for (const Span &read : work.reads)
            REQUIRE(!written.overlaps(read), "a result overlaps an operand");
    }
    own<Stream>(stream, "stream").queued.push_back(std::move(work));
}

int twin::synchronize_context() {
    int status = 0;
    for (Stream *stream : streams)
        if (stream->context == context()) status |= synchronize(*stream);
    return status;
}

bool twin::is_queued(Span span, bool reading) {
    for (const Stream *stream : streams)
        for (const Work &work : stream->queued) {
            for (const Span &written : work.writes)
                if (span.overlaps(written)) return true;
            for (const Span &read : work.reads)
                if (reading && span.overlaps(read)) return true;
        }
    return false;
}

extern "C" {

// The next wait for a stream lasts until the gate is opened again.
void double_set_gate(int closed) { gate = closed ? CLOSED : OPEN; }
long double_is_waiting() { return gate == WAITED_AT; }

int aclrtCreateStream(void **handle) {
    ENTER;
    track(*handle = *streams.insert(new Stream{context(), 0, {}}).first, "stream");
    return 0;
}

int aclrtDestroyStream(void *handle) {
    ENTER;
    Stream &stream = own<Stream>(handle, "stream");
    REQUIRE(stream.queued.empty(), "a stream was destroyed with work on it");
    streams.erase(&stream);
    forget(handle, "stream");
    return 0;
}

int aclrtSynchronizeStream(void *handle) {
    ENTER;
    const int status = synchronize(own<Stream>(handle, "stream"));
    call.lock.unlock();
    pass_gate();
    return status;
}

int aclrtCreateEvent(void **handle) {
    ENTER;
    track(*handle = new Event{context(), 0, nullptr}, "event");
    return 0;
}

int aclrtDestroyEvent(void *handle) {
    ENTER;
    const Event &event = own<Event>(handle, "event");
    REQUIRE(!event.awaited && (!event.stream || event.time >= 0),
            "an event was destroyed while queued work needs it");
    forget(handle, "event");
    return 0;
}

int aclrtRecordEvent(void *handle, void *stream) {
    ENTER;
    Event &event = own<Event>(handle, "event");
    REQUIRE(!event.stream, "a plain event was recorded twice");
    enqueue(stream, {{}, {}, [&event] { event.time = kernels_run; }});
    event.stream = static_cast<Stream *>(stream);
    return 0;
}

int aclrtStreamWaitEvent(void *stream, void *handle) {
    ENTER;
    Event &event = own<Event>(handle, "event");
    REQUIRE(event.stream, "a wait for an event that was not recorded");
    ++event.awaited;
    enqueue(stream, {{}, {}, [&event] { reach(event), --event.awaited; }});
    return 0;
}

int aclrtSynchronizeEvent(void *handle) {
    ENTER;
    Event &event = own<Event>(handle, "event");
    REQUIRE(event.stream, "a wait for an event that was not recorded");
    // Only a wait for the stream reports a fault.
    reach(event);
    return 0;
}

int aclrtEventElapsedTime(float *milliseconds, void *start, void *end) {
    ENTER;
    const Event &first = own<Event>(start, "event"), &last = own<Event>(end, "event");
    if (first.time < 0 || last.time < 0) return refuse(107006, "an event has not happened");
    if (last.time < first.time) return refuse(107007, "the events are in reverse order");
    *milliseconds = last.time - first.time;
    return 0;
}
}
