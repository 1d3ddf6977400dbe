// Decides which thread runs. Every schedule here is one that CUDA allows, so a wrong result is the kernel's fault.
//
// A warp runs until all its lanes wait at a block barrier, and a block until it ends, which is the order most hostile
// to a missing barrier. More blocks become resident only when threads spin or the launch is interleaved.
#include <string.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "state.h"

#ifdef GK_NATIVE_FIBERS
asm(R"(
    .text
    .globl gk_switch_stack
    .hidden gk_switch_stack
gk_switch_stack:
    .irp register, rbp, rbx, r12, r13, r14, r15
    pushq %\register
    .endr
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    popq %\register
    .endr
    popq %rax
    jmp *%rax
)");
#endif

extern "C" {
__attribute__((visibility("default"))) goldenkit::Index threadIdx, blockIdx, blockDim, gridDim;
}

namespace goldenkit {

Launch* launch;
Block* block;
Thread* thread;
uint32_t now;
int64_t time_left;
bool blocks_overlapped;

namespace {

constexpr uint64_t MostResidentThreads = 300000;  // a little more than an H100 holds
constexpr uint64_t InterleavedThreads = 4096;
constexpr int64_t TimeSlice = 1 << 22;

Context scheduler;
std::vector<char*> free_stacks;
std::vector<std::unique_ptr<Block>> resident;
bool stalled;

char* take_stack() {
    if (free_stacks.empty()) {
        constexpr size_t batch = 64;
        void* memory = mmap(nullptr, batch * StackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED) stop(Stop::Unsupported, {}, "this many waiting threads, for lack of memory");
        madvise(memory, batch * StackSize, MADV_NOHUGEPAGE);
        for (size_t i = 0; i < batch; ++i) free_stacks.push_back(static_cast<char*>(memory) + i * StackSize);
    }
    char* stack = free_stacks.back();
    free_stacks.pop_back();
    return stack;
}

void thread_main() {
    launch->entry(launch->arguments);
    wait_as(State::Done);
}

void resume(Thread& next) {
    if (!next.stack) {
        next.stack = take_stack();
        next.context.prepare(next.stack, StackSize, thread_main);
    }
    thread = &next;
    threadIdx = next.index;
    scheduler.switch_to(next.context);
    thread = nullptr;
    stalled |= next.state == State::Stalled;
    if (next.state == State::Done) {
        free_stacks.push_back(next.stack);
        next.stack = nullptr;
    }
}

uint64_t in_order(uint64_t position, uint64_t count) {
    return launch->order == Order::Reverse ? count - 1 - position : position;
}

Index unflatten(uint64_t linear, const uint32_t* size) {
    return {unsigned(linear % size[0]), unsigned(linear / size[0] % size[1]), unsigned(linear / size[0] / size[1])};
}

template <class Visit> void for_each_shared(Visit visit) {
    for (Region* region = launch->regions; region < launch->regions + launch->region_count; ++region)
        if (region->space == Space::Shared) visit(reinterpret_cast<char*>(region->begin), region->size);
}

// There is one copy of each shared array, so blocks take turns in it.
void enter(Block* next) {
    if (next == block) return;
    if (block) {
        blocks_overlapped = true;
        auto& saved = block->saved_shared;
        saved.clear();
        for_each_shared([&](char* data, size_t size) { saved.insert(saved.end(), data, data + size); });
    }
    block = next;
    blockIdx = next->index;
    const char* saved = next->saved_shared.data();
    for_each_shared([&](char* data, size_t size) {
        if (next->saved_shared.empty()) memset(data, int(launch->shared_poison), size);
        else memcpy(data, saved, size), saved += size;
    });
}

std::unique_ptr<Block> new_block(uint64_t linear, unsigned thread_count) {
    auto made = std::make_unique<Block>();
    made->linear = linear;
    made->index = unflatten(linear, launch->grid);
    made->started = made->synced = ++now;
    made->threads.resize(thread_count);
    Index index = {0, 0, 0};
    for (unsigned i = 0; i < thread_count; ++i) {
        made->threads[i].linear = i;
        made->threads[i].index = index;
        if (++index.x == blockDim.x && (index.x = 0, ++index.y == blockDim.y)) index.y = 0, ++index.z;
    }
    return made;
}

void run_warp(unsigned warp) {
    Thread* lanes = &block->threads[warp * 32];
    unsigned count = std::min<size_t>(32, block->threads.size() - warp * 32);
    for (bool more = true; more;) {
        bool any_at_warp_op = false;
        for (unsigned position = 0; position < count; ++position) {
            Thread& lane = lanes[in_order(position, count)];
            if (lane.state == State::Ready) resume(lane);
            any_at_warp_op |= lane.state == State::AtWarpOp;
        }
        more = any_at_warp_op && complete_warp_operations(lanes, count);
        if (more) block->warp_synced[warp] = ++now;
    }
}

[[noreturn]] void report_deadlock(Thread& waiting, Thread* elsewhere) {
    thread = &waiting;
    Access where = access_by_thread(waiting.caller);
    if (!elsewhere)
        stop(Stop::Barrier, where, "waits at a warp operation for lanes of mask 0x%08x that never reach it", waiting.mask);
    stop(Stop::Barrier, where, "waits for thread %u, which is held at the barrier at %s:%d, to reach its own",
         elsewhere->linear, elsewhere->file, elsewhere->line);
}

// Called when no thread can run. Returns false once all have ended.
bool release_barrier() {
    Thread* first = nullptr;
    unsigned waiting = 0, votes = 0;
    for (Thread& each : block->threads)
        if (each.state == State::AtWarpOp) report_deadlock(each, nullptr);
    for (Thread& each : block->threads) {
        if (each.state == State::Done) continue;
        if (!first) first = &each;
        if (each.site != first->site) report_deadlock(*first, &each);
        ++waiting, votes += each.value;
    }
    if (!first) return false;
    unsigned result = first->reduce == Reduce::And ? votes == waiting : first->reduce == Reduce::Or ? votes > 0 : votes;
    for (Thread& each : block->threads)
        if (each.state == State::AtBarrier) each.state = State::Ready, each.result = result;
    block->synced = ++now;
    return true;
}

// Returns true when the block has ended, and false when some thread gave way.
bool run_block() {
    time_left = TimeSlice;
    unsigned warps = (block->threads.size() + 31) / 32;
    do {
        for (unsigned position = 0; position < warps; ++position) run_warp(in_order(position, warps));
        bool gave_way = false;
        for (Thread& each : block->threads)
            if (each.state == State::Paused || each.state == State::Stalled) each.state = State::Ready, gave_way = true;
        if (gave_way) return false;
    } while (release_barrier());
    return true;
}

// The two lead blocks are known to conflict, so they must be resident together however far apart they are.
uint64_t block_at(uint64_t position, uint64_t count) {
    auto [low, high] = std::minmax(launch->lead_blocks[0], launch->lead_blocks[1]);
    if (launch->order != Order::Interleaved || low == high || high >= count) return in_order(position, count);
    if (position < 2) return position ? high : low;
    position -= 2;
    position += position >= low;
    return position + (position >= high);
}

}  // namespace

void wait_as(State state) {
    thread->state = state;
    thread->context.switch_to(scheduler);
}

void run_grid() {
    gridDim = {launch->grid[0], launch->grid[1], launch->grid[2]};
    blockDim = {launch->block[0], launch->block[1], launch->block[2]};
    uint64_t count = uint64_t(gridDim.x) * gridDim.y * gridDim.z, admitted = 0;
    unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    uint64_t usual = launch->order == Order::Interleaved ? InterleavedThreads / threads : 1;
    now = 0;
    blocks_overlapped = stalled = false;
    while (admitted < count || !resident.empty()) {
        // A spinning thread may be waiting for a block that has not started.
        uint64_t room = std::max(usual, std::min(resident.size() + stalled, MostResidentThreads / threads));
        stalled = false;
        for (size_t i = 0; i < resident.size() || (admitted < count && resident.size() < room);) {
            if (i == resident.size()) resident.push_back(new_block(block_at(admitted++, count), threads));
            enter(resident[i].get());
            if (run_block()) block = nullptr, resident.erase(resident.begin() + i);
            else ++i;
        }
    }
}

void forget_threads() {
    for (auto& each : resident)
        for (Thread& unfinished : each->threads)
            if (unfinished.stack) free_stacks.push_back(unfinished.stack);
    resident.clear();
    block = nullptr;
    thread = nullptr;
}

GK_EXPORT int gk_barrier(Reduce reduce, int predicate, int site, const char* file, int line) {
    Thread& self = *thread;
    self.caller = GK_CALLER;
    self.reduce = reduce, self.value = predicate != 0;
    self.site = site, self.file = file, self.line = line;
    wait_as(State::AtBarrier);
    return self.result;
}

GK_EXPORT void gk_sleep() { wait_as(State::Stalled); }

GK_EXPORT long long gk_clock() {
    static long long ticks;
    return ticks += 1000;
}

}  // namespace goldenkit
