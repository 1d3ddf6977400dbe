// The allocator. sim checks each access of a kernel to the byte, so a tensor's guard is only distance: allocations lie
// far apart, at uneven steps, and an address is not used again for a long time.
#include <ATen/ops/zeros.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>

#include "device.h"

namespace {

constexpr u64 kFirst = u64(16) << 40, kEnd = u64(64) << 40, kLeastGap = 256 << 20, kHugePage = 2 << 20;
// Mapping a small block takes longer than most operators do, so this many are kept for later.
constexpr u64 kSmall = 64 << 10, kKept = 128;
constexpr u64 kWorthALook = 8 << 20;
// No test gets much done with more memory than this for each second that it has left.
constexpr double kBytesPerSecond = 200e6;

u64 mapped_size(u64 size) { return size <= kSmall ? kSmall : size; }
bool is_ours(const void* data) { return kFirst <= u64(data) && u64(data) < kEnd; }

void require_room(u64 size) {
    if (size < kWorthALook) return;
    u64 mapped = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    if (resident * getpagesize() + size > gk_state.most_resident_bytes) tell("out_of_memory", {size});
}

class Heap {
  public:
    void* allocate(u64 size, bool is_pinned) {
        if (!size) return nullptr;
        TORCH_CHECK_WITH(OutOfMemoryError, size < gk_state.card_bytes, "CUDA out of memory. Tried to allocate ",
                         size >> 20, " MiB");
        require_room(size);
        if (!gk_state.is_quiet && size > kWorthALook && size > kBytesPerSecond * gk_state.seconds_left)
            tell("out_of_seconds");
        const u64 address = place(size);
        if (!address) tell("out_of_memory", {size});
        std::lock_guard lock(mutex_);
        blocks_[address] = {address, size, ++gk_state.serial, 0, 0, 0, gk_state.poison, is_pinned, false};
        gk_state.most_bytes = std::max(gk_state.most_bytes, gk_state.bytes += is_pinned ? 0 : size);
        return reinterpret_cast<void*>(address);
    }

    void free(void* data) {
        std::lock_guard lock(mutex_);
        auto block = blocks_.extract(u64(data));
        if (!block) return;
        gk_state.bytes -= block.mapped().is_pinned ? 0 : block.mapped().size;
        // Races between streams are told by address.
        if (block.mapped().size <= kSmall && !gk_state.watches_streams && kept_.size() < 2 * kKept)
            kept_.push_back(u64(data));
        else munmap(data, mapped_size(block.mapped().size));
    }

    Block* at(u64 address) {
        std::lock_guard lock(mutex_);
        auto after = blocks_.upper_bound(address);
        if (after == blocks_.begin()) return nullptr;
        Block& block = (--after)->second;
        return address - block.address <= block.size ? &block : nullptr;
    }

    Block* after(u64 address) {
        std::lock_guard lock(mutex_);
        auto found = blocks_.upper_bound(address);
        return found == blocks_.end() ? nullptr : &found->second;
    }

  private:
    u64 place(u64 size) {
        std::lock_guard lock(mutex_);
        if (size <= kSmall && kept_.size() > kKept) {
            const u64 address = kept_.front();
            kept_.pop_front();
            return address;
        }
        for (int attempt = 0; attempt < 1000; ++attempt) {
            step_ = step_ * 6364136223846793005 + 1442695040888963407;
            next_ = (next_ + kLeastGap + (step_ >> 33) % kLeastGap) / kHugePage * kHugePage;
            if (next_ + size >= kEnd) next_ = kFirst;
            void* wanted = reinterpret_cast<void*>(next_);
            void* got = mmap(wanted, mapped_size(size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (got == MAP_FAILED) return 0;
            next_ += size;
            if (got == wanted && size >= kHugePage) madvise(got, size, MADV_HUGEPAGE);
            if (got == wanted) return u64(got);
            munmap(got, mapped_size(size));
        }
        return 0;
    }

    std::mutex mutex_;
    std::map<u64, Block> blocks_;
    std::deque<u64> kept_;
    u64 next_ = kFirst, step_ = 1;
};

// Tensors may outlive every static object.
Heap& heap = *new Heap;
c10::Allocator* usual_host_allocator;
thread_local bool results_are_wanted;

void release(void* data) {
    if (is_ours(data) && gk_state.is_capturing) keep_for_the_capture(data);
    else if (is_ours(data)) heap.free(data);
    else if (data) usual_host_allocator->raw_deallocate(data);
}

c10::DataPtr poisoned(u64 size, c10::Device device) {
    void* data = heap.allocate(size, device.is_cpu());
    std::fill_n(static_cast<std::uint16_t*>(data), (size + 1) / 2, gk_state.poison);
    return {data, data, release, device};
}

struct CardAllocator final : c10::DeviceAllocator {
    c10::DataPtr allocate(size_t size) override { return poisoned(size, kCard); }
    c10::DeleterFnPtr raw_deleter() const override { return release; }
    void copy_data(void* to, const void* from, size_t size) const override { std::memcpy(to, from, size); }
    bool initialized() override { return true; }
    void emptyCache(c10::MempoolId_t) override {}
    void recordStream(const c10::DataPtr&, c10::Stream) override {}
    void resetAccumulatedStats(c10::DeviceIndex) override {}
    void resetPeakStats(c10::DeviceIndex) override { gk_state.most_bytes = gk_state.bytes; }
    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override {
        c10::CachingDeviceAllocator::DeviceStats stats;
        for (auto* stat : {&stats.allocated_bytes[0], &stats.reserved_bytes[0]})
            stat->current = gk_state.bytes, stat->peak = gk_state.most_bytes;
        return stats;
    }
};

struct PinnedAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t size) override { return poisoned(size, c10::kCPU); }
    void copy_data(void* to, const void* from, size_t size) const override { std::memcpy(to, from, size); }
};

// It also keeps a test's own CPU tensors from taking the machine down.
struct HostAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t size) override {
        if (!results_are_wanted) return require_room(size), usual_host_allocator->allocate(size);
        void* data = heap.allocate(size, false);
        return {data, data, release, c10::kCPU};
    }
    c10::DeleterFnPtr raw_deleter() const override { return release; }
    void copy_data(void* to, const void* from, size_t size) const override { std::memcpy(to, from, size); }
};

}  // namespace

ResultsWanted::ResultsWanted() : before(std::exchange(results_are_wanted, true)) {}
ResultsWanted::~ResultsWanted() { results_are_wanted = before; }

c10::Allocator* card_allocator() {
    static auto* allocator = new CardAllocator;
    return allocator;
}

c10::Allocator* pinned_allocator() {
    static auto* allocator = new PinnedAllocator;
    return allocator;
}

void install_allocators() {
    usual_host_allocator = c10::GetCPUAllocator();
    c10::SetAllocator(c10::kCPU, new HostAllocator, 9);
    c10::SetAllocator(c10::kCUDA, card_allocator(), 9);
}

at::Tensor described(at::Tensor tensor) {
    if (Block* block = gk_block_at(u64(tensor.storage().data())); block && !block->element_size)
        block->element_size = tensor.itemsize();
    return tensor;
}

void take_memory(const at::Tensor& from_host, const at::Tensor& onto_card) {
    const c10::Storage &from = from_host.storage(), &onto = onto_card.storage();
    if (from.use_count() == 1 && from.data_ptr().get_deleter() == release && is_ours(from.data())) {
        c10::DataPtr data = from.set_data_ptr(c10::DataPtr(nullptr, c10::kCPU));
        data.unsafe_set_device(kCard);
        onto.set_data_ptr_noswap(std::move(data));
    } else {
        onto.set_data_ptr_noswap(card_allocator()->clone(from.data(), from.nbytes()));
    }
    onto.set_nbytes(from.nbytes());
    onto_card.unsafeGetTensorImpl()->set_sizes_and_strides(from_host.sizes(), from_host.strides(),
                                                           from_host.storage_offset());
    described(onto_card);
}

at::Tensor moved_to_the_card(const at::Tensor& host) {
    TORCH_CHECK_NOT_IMPLEMENTED(host.layout() == c10::kStrided && !host.is_quantized() && !host.is_nested(),
                                "goldenkit's cuda device has only dense tensors");
    // Autograd makes such tensors, which have no memory.
    if (host._is_zerotensor()) return moved_to_the_card(at::zeros(host.sizes(), host.scalar_type()));
    c10::Storage storage(c10::Storage::use_byte_size_t(), 0, card_allocator(), true);
    auto card = at::detail::make_tensor<c10::TensorImpl>(std::move(storage),
                                                         c10::DispatchKeySet(c10::DispatchKey::CUDA), host.dtype());
    take_memory(host, card);
    card._set_conj(host.is_conj()), card._set_neg(host.is_neg());
    return card;
}

Block* gk_block_at(u64 address) { return kFirst <= address && address < kEnd ? heap.at(address) : nullptr; }
EXPORTED Block* gk_block_after(u64 address) { return heap.after(address); }

// Makes a storage over one of goldenkit's own buffers count as the card's.
EXPORTED void gk_claim(c10::StorageImpl* storage) { storage->mutable_data_ptr().unsafe_set_device(kCard); }
