// Sees every load and store: kernels are compiled with -fsanitize=thread, and these are the hooks that it calls.
//
// An access outside every region stops the launch. A conflict is only recorded, since atomics, fences or the
// algorithm may make it harmless; the interleaved launch then shows whether it changes the result.
#include <string.h>
#include <sys/mman.h>

#include "state.h"

extern "C" goldenkit::Index threadIdx, blockIdx, blockDim, gridDim;

namespace goldenkit {
namespace {

constexpr unsigned PollsBeforeStall = 32;

struct Trace {
    uint32_t time;  // 0 if there was no access
    uint32_t block, code;
    uint16_t thread;
    uint8_t bytes : 4, bytes_ever_written : 4;
    uint8_t action;
};

// The last store to four bytes, and a load that no barrier has yet ordered.
struct Word { Trace store, load; };

struct Watched {
    uint64_t begin, size;
    Space space;
    Region* region;
    Word* words;

    size_t shadow_size() const { return (size / 4 + 2) * sizeof(Word); }
    bool holds(uint64_t address, uint64_t count) const { return address - begin < size && count <= size - (address - begin); }
};

std::vector<Watched> watched;
Watched nowhere;
Watched* recent[1024];
std::vector<bool> contended;
uint64_t known_conflicts[4 * MostConflicts];
bool inside_atomic;

Watched* find(uint64_t address, uint64_t size) {
    Watched*& guess = recent[(address >> 16 ^ address >> 26 ^ address >> 36) % 1024];
    if (guess->holds(address, size)) return guess;
    for (Watched& each : watched)
        if (each.holds(address, size)) return guess = &each;
    return nullptr;
}

bool unordered(const Trace& past, Space space) {
    if (!past.time) return false;
    if (past.block != uint32_t(block->linear)) return space != Space::Shared;
    if (past.thread == thread->linear || past.time < block->synced) return false;
    return past.thread / 32 != thread->linear / 32 || past.time >= block->warp_synced[past.thread / 32];
}

void record_conflict(const Trace& past, const Trace& present, uint64_t address, uint64_t size) {
    uint64_t key = uint64_t(past.code) << 33 | uint64_t(present.code) << 1 | (past.block != present.block);
    size_t slot = (key * 0x9e3779b97f4a7c15 >> 40) % (4 * MostConflicts);
    while (known_conflicts[slot] && known_conflicts[slot] != key) slot = (slot + 1) % (4 * MostConflicts);
    if (known_conflicts[slot] || launch->conflict_count == MostConflicts) return;
    known_conflicts[slot] = key;
    auto access = [&](const Trace& of) { return Access{of.code, address, size, Action(of.action), of.block, of.thread}; };
    launch->conflicts[launch->conflict_count++] = {access(past), access(present)};
}

void trace(Watched& place, uint64_t address, uint64_t size, Action action, uint64_t caller) {
    if (!place.words) {
        void* shadow = mmap(nullptr, place.shadow_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (shadow == MAP_FAILED) stop(Stop::Unsupported, {}, "buffers this large, for lack of memory");
        place.words = static_cast<Word*>(shadow);
    }
    Trace present = {now, uint32_t(block->linear), uint32_t(caller - launch->module_begin), uint16_t(thread->linear), 0, 0, uint8_t(action)};
    for (uint64_t at = address, end = address + size; at < end; at = (at | 3) + 1) {
        Word& word = place.words[at / 4 - place.begin / 4];
        present.bytes = (end - at < 4 ? (1u << (end - at)) - 1 : 15u) << at % 4;
        unsigned written = word.store.time >= block->started ? word.store.bytes_ever_written : 0;
        if (place.space == Space::Shared && action != Action::Write && present.bytes & ~written && !blocks_overlapped && !launch->unset_read.size)
            launch->unset_read = access_by_thread(caller, address, size, action);

        bool both_atomic = action == Action::Atomic && Action(word.store.action) == Action::Atomic;
        if (word.store.bytes & present.bytes && !both_atomic && unordered(word.store, place.space))
            record_conflict(word.store, present, at, size);
        bool pending_load = word.load.bytes & present.bytes && unordered(word.load, place.space);
        if (action == Action::Read) {
            if (!pending_load) word.load = present;
        } else {
            if (pending_load) record_conflict(word.load, present, at, size);
            word.store = present;
            word.store.bytes_ever_written = written | present.bytes;
        }
    }
}

inline void observe(const volatile void* pointer, uint64_t size, Action action, uint64_t caller) {
    Thread* self = thread;
    uint64_t address = reinterpret_cast<uint64_t>(pointer);
    if (!self || address - reinterpret_cast<uint64_t>(self->stack) < StackSize || inside_atomic || !size) return;
    Watched* place = find(address, size);
    if (!place) stop(Stop::OutOfBounds, access_by_thread(caller, address, size, action), "%s", "");
    if (place->space == Space::Constant) return;
    if (place->space == Space::Input) {
        if (action != Action::Read && !place->region->first_write) place->region->first_write = caller - launch->module_begin;
        // Unless the kernel writes to it, nothing can race here or be worth waiting for.
        if (!place->region->first_write) return void(self->polls = 0);
    }

    if (time_is_up) stop_for_time(access_by_thread(caller));
    self->polls = action != Action::Write && address == self->polled_address ? self->polls + 1 : 0;
    self->polled_address = address;
    if (--time_left < 0) time_left = 1 << 16, wait_as(State::Stalled);
    else if (self->polls > PollsBeforeStall) wait_as(State::Stalled);
    else if (uint64_t code = caller - launch->module_begin; code < contended.size() && contended[code]) wait_as(State::Paused);
    trace(*place, address, size, action, caller);
}

}  // namespace

void watch_memory() {
    for (Region* region = launch->regions; region < launch->regions + launch->region_count; ++region)
        watched.push_back({region->begin, region->size, region->space, region, nullptr});
    for (Index* builtin : {&threadIdx, &blockIdx, &blockDim, &gridDim})
        watched.push_back({reinterpret_cast<uint64_t>(builtin), sizeof(Index), Space::Constant, nullptr, nullptr});
    for (Watched*& guess : recent) guess = &nowhere;
    memset(known_conflicts, 0, sizeof known_conflicts);
    contended.assign(launch->order == Order::Interleaved ? launch->module_end - launch->module_begin : 0, false);
    for (uint64_t i = 0; i < launch->contended_count; ++i)
        if (launch->contended[i] < contended.size()) contended[launch->contended[i]] = true;
    inside_atomic = false;
}

void forget_memory() {
    for (Watched& each : watched)
        if (each.words) munmap(each.words, each.shadow_size());
    watched.clear();
}

GK_EXPORT void gk_atomic_begin(const volatile void* address, unsigned size) {
    observe(address, size, Action::Atomic, GK_CALLER);
    inside_atomic = true;
}
GK_EXPORT void gk_atomic_end() { inside_atomic = false; }

// Margins on both sides keep an overrun from landing in other memory that the kernel may use.
GK_EXPORT void* gk_dynamic_shared() {
    alignas(1024) static char arena[3 * 256 * 1024];
    return arena + 256 * 1024;
}

#define GK_HOOK(NAME, SIZE, ACTION) \
    GK_EXPORT void NAME(const void* address) { observe(address, SIZE, Action::ACTION, GK_CALLER); }
#define GK_HOOKS(SIZE)                                                                                \
    GK_HOOK(__tsan_read##SIZE, SIZE, Read) GK_HOOK(__tsan_unaligned_read##SIZE, SIZE, Read)           \
    GK_HOOK(__tsan_write##SIZE, SIZE, Write) GK_HOOK(__tsan_unaligned_write##SIZE, SIZE, Write)
GK_HOOKS(1) GK_HOOKS(2) GK_HOOKS(4) GK_HOOKS(8) GK_HOOKS(16)
GK_HOOK(__tsan_vptr_read, 8, Read)
GK_HOOK(__tsan_vptr_update, 8, Write)
GK_EXPORT void __tsan_read_range(const void* address, size_t size) { observe(address, size, Action::Read, GK_CALLER); }
GK_EXPORT void __tsan_write_range(const void* address, size_t size) { observe(address, size, Action::Write, GK_CALLER); }
GK_EXPORT void __tsan_init() {}
GK_EXPORT void __tsan_func_exit() {}
GK_EXPORT void __tsan_func_entry(void*) {
    if (thread && static_cast<char*>(__builtin_frame_address(0)) < thread->stack + 64 * 1024)
        stop(Stop::Crash, access_by_thread(GK_CALLER), "overflowed its stack");
}

// The linker sends the kernel's calls to __wrap_*; newer versions of clang call __tsan_* themselves.
#define GK_BLOCK_OPERATIONS(PREFIX)                                                       \
    GK_EXPORT void* PREFIX##memmove(void* target, const void* source, size_t size) {      \
        observe(source, size, Action::Read, GK_CALLER);                                   \
        observe(target, size, Action::Write, GK_CALLER);                                  \
        return memmove(target, source, size);                                             \
    }                                                                                     \
    GK_EXPORT void* PREFIX##memcpy(void*, const void*, size_t) __attribute__((alias(#PREFIX "memmove"))); \
    GK_EXPORT void* PREFIX##memset(void* target, int byte, size_t size) {                 \
        observe(target, size, Action::Write, GK_CALLER);                                  \
        return memset(target, byte, size);                                                \
    }
GK_BLOCK_OPERATIONS(__wrap_)
GK_BLOCK_OPERATIONS(__tsan_)

}  // namespace goldenkit
