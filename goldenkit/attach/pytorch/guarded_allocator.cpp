// PyTorch's allocator on a real card. Each tensor starts as poison between two guards. A small kernel checks those in
// the stream's order, so nothing waits. guarded.py mirrors `State`.
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#define EXPORTED extern "C" __attribute__((visibility("default")))

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using Stream = void*;

// The first damaged guard that was found.
struct Overrun {
    u64 check;  // 0 if there is none, kAtItsEnd, or Python's number for the check
    u64 address, size;
    std::int64_t offset;
};

struct State {
    Overrun* overrun;  // in memory that the card can write
    u64 bytes, most_bytes, serial;
    u32 poison;
};
EXPORTED State gk_state;
State gk_state{nullptr, 0, 0, 0, 0xFFA5};

namespace {

constexpr u64 kGuard = 512, kAtItsEnd = 1;

// Each thread takes a byte of one guard. It mends the byte, so that the same damage is not found again.
constexpr char kCheck[] = R"(
.version 7.0
.target sm_52
.address_size 64
.entry check(.param .u64 address, .param .u64 size, .param .u64 number, .param .u64 overrun, .param .u32 poison) {
    .reg .pred p;
    .reg .b32 t, wanted, got;
    .reg .b64 a, n, o, at, out, k, old;
    ld.param.u64 a, [address];
    ld.param.u64 n, [size];
    mov.u32 t, %tid.x;
    cvt.u64.u32 o, t;
    mov.u32 t, %ctaid.x;
    setp.eq.u32 p, t, 0;
    @p add.s64 o, o, n;
    @!p not.b64 o, o;
    add.s64 at, a, o;
    cvt.u32.u64 t, at;
    and.b32 t, t, 1;
    shl.b32 t, t, 3;
    ld.param.u32 wanted, [poison];
    bfe.u32 wanted, wanted, t, 8;
    ld.global.u8 got, [at];
    setp.eq.u32 p, got, wanted;
    @p ret;
    st.global.u8 [at], wanted;
    ld.param.u64 out, [overrun];
    ld.param.u64 k, [number];
    atom.global.cas.b64 old, [out], 0, k;
    setp.ne.u64 p, old, 0;
    @p ret;
    st.global.u64 [out + 8], a;
    st.global.u64 [out + 16], n;
    st.global.u64 [out + 24], o;
})";

template <class... Arguments> int driver(const char* name, Arguments... arguments) {
    static void* library = dlopen("libcuda.so.1", RTLD_NOW);
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

struct Block {
    u64 size;
    u32 poison;
    int device;
    Stream stream;
    bool is_shared, is_in_a_graph;
};

struct Card {
    void *context = nullptr, *check = nullptr;
};

std::mutex& mutex = *new std::mutex;
auto& blocks = *new std::map<u64, Block>;
auto& cards = *new std::map<int, Card>;

// Autograd's threads may have no context yet.
class OnCard {
  public:
    explicit OnCard(int device) : card(cards[device]) {
        if (!card.context) driver("cuInit", 0), driver("cuDevicePrimaryCtxRetain", &card.context, device);
        driver("cuCtxPushCurrent_v2", card.context);
        if (card.check) return;
        void *module = nullptr, *pool = nullptr;
        driver("cuModuleLoadData", &module, kCheck);
        driver("cuModuleGetFunction", &card.check, module, "check");
        if (!gk_state.overrun) driver("cuMemHostAlloc", &gk_state.overrun, sizeof(Overrun), 3), *gk_state.overrun = {};
        // The pool would otherwise give all its memory back at each wait.
        u64 kept = u64(8) << 30;
        driver("cuDeviceGetDefaultMemPool", &pool, device), driver("cuMemPoolSetAttribute", pool, 4, &kept);
    }
    ~OnCard() { driver("cuCtxPopCurrent_v2", nullptr); }

    Card& card;
};

bool is_capturing(Stream stream) {
    int status = 0;
    return driver("cuStreamIsCapturing", stream, &status) || status;
}

void check(u64 address, Block& block, u64 number, Stream stream) {
    OnCard on(block.device);
    void* arguments[] = {&address, &block.size, &number, &gk_state.overrun, &block.poison};
    if (!is_capturing(stream))
        driver("cuLaunchKernel", on.card.check, 2, 1, 1, int(kGuard), 1, 1, 0, stream, arguments, nullptr);
}

}  // namespace

EXPORTED void* gk_allocate(size_t size, int device, Stream stream) {
    if (!size) return nullptr;
    std::lock_guard lock(mutex);
    OnCard on(device);
    const u64 whole = (size + 1) / 2 * 2 + 2 * kGuard;
    const bool is_in_a_graph = is_capturing(stream);
    u64 start = 0;
    int status = 0, mode = 2;
    if (is_in_a_graph) {
        // A graph uses its memory at each replay, so that is never freed. This mode allows the call.
        driver("cuThreadExchangeStreamCaptureMode", &mode);
        status = driver("cuMemAlloc_v2", &start, whole);
        driver("cuThreadExchangeStreamCaptureMode", &mode);
    } else {
        status = driver("cuMemAllocAsync", &start, whole, stream);
    }
    if (status == 2)
        throw std::runtime_error("CUDA out of memory. Tried to allocate " + std::to_string(size) + " bytes");
    if (status) throw std::runtime_error("CUDA error " + std::to_string(status) + " before an allocation");
    driver("cuMemsetD16Async", start, gk_state.poison, whole / 2, stream);
    blocks[start + kGuard] = {size, gk_state.poison, device, stream, false, is_in_a_graph};
    gk_state.most_bytes = std::max(gk_state.most_bytes, gk_state.bytes += size);
    ++gk_state.serial;
    return reinterpret_cast<void*>(start + kGuard);
}

EXPORTED void gk_free(void* data, size_t, int, Stream) {
    std::lock_guard lock(mutex);
    auto found = blocks.extract(u64(data));
    if (!found) return;
    Block& block = found.mapped();
    gk_state.bytes -= block.size;
    OnCard on(block.device);
    if (block.is_in_a_graph || is_capturing(block.stream)) return;
    if (block.is_shared) driver("cuCtxSynchronize");
    check(u64(data), block, kAtItsEnd, block.stream);
    driver("cuMemFreeAsync", u64(data) - kGuard, block.stream);
}

EXPORTED void gk_record_stream(void* data, Stream) {
    std::lock_guard lock(mutex);
    if (auto found = blocks.find(u64(data)); found != blocks.end()) found->second.is_shared = true;
}

// Checks the tensor that holds an address.
EXPORTED void gk_check(u64 address, u64 number, Stream stream) {
    std::lock_guard lock(mutex);
    auto after = blocks.upper_bound(address);
    if (after == blocks.begin()) return;
    auto& [start, block] = *--after;
    if (address - start < block.size && !block.is_in_a_graph) check(start, block, number, stream);
}

EXPORTED void gk_check_all() {
    std::lock_guard lock(mutex);
    for (auto& [start, block] : blocks)
        if (!block.is_in_a_graph) check(start, block, kAtItsEnd, block.stream);
}
