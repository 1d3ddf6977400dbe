// What PyTorch asks of a device beside operators: its guard, streams, events and generators.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>
#include <cstring>

#include "device.h"

State gk_state;

namespace {

// A stream's id is its handle in sim's runtime, whose own handles lie below these.
constexpr u64 kFirstHandle = u64(3) << 61;
std::atomic<u64> next_handle{kFirstHandle};
thread_local u64 stream_of_thread;

c10::Stream stream_of(u64 handle) { return c10::Stream(c10::Stream::UNSAFE, kCard, handle); }

struct Event {
    u64 handle = next_handle += 8;
    std::chrono::steady_clock::time_point recorded;
};
Event& event_at(void* event) { return *static_cast<Event*>(event); }

struct Guard final : c10::impl::DeviceGuardImplInterface {
    using Device = c10::Device;
    using Stream = c10::Stream;

    c10::DeviceType type() const override { return c10::kCUDA; }
    c10::DeviceIndex deviceCount() const noexcept override { return 1; }
    Device exchangeDevice(Device device) const override { return require_the_card(device), kCard; }
    Device getDevice() const override { return kCard; }
    void setDevice(Device device) const override { require_the_card(device); }
    void uncheckedSetDevice(Device) const noexcept override {}
    void synchronizeDevice(c10::DeviceIndex) const override { tell("wait_for_all"); }

    Stream getStream(Device) const override { return stream_of(stream_of_thread); }
    Stream getDefaultStream(Device) const override { return stream_of(0); }
    Stream getStreamFromGlobalPool(Device device, bool) const override { return getNewStream(device, 0); }
    Stream getNewStream(Device, int) const override {
        const u64 handle = next_handle += 8;
        return tell("use_stream", {handle}), stream_of(handle);
    }
    Stream exchangeStream(Stream stream) const override {
        if (stream.id()) tell("use_stream", {u64(stream.id())});
        return stream_of(std::exchange(stream_of_thread, stream.id()));
    }
    bool queryStream(const Stream& stream) const override { return synchronizeStream(stream), true; }
    void synchronizeStream(const Stream& stream) const override { tell("wait_for_stream", {u64(stream.id())}); }

    void record(void** event, const Stream& stream, c10::DeviceIndex, c10::EventFlag) const override {
        if (!*event) *event = new Event;
        event_at(*event).recorded = std::chrono::steady_clock::now();
        tell("record", {event_at(*event).handle, u64(stream.id())});
    }
    void block(void* event, const Stream& stream) const override {
        if (event) tell("follow", {u64(stream.id()), event_at(event).handle});
    }
    bool queryEvent(void* event) const override { return synchronizeEvent(event), true; }
    void synchronizeEvent(void* event) const override {
        if (event) tell("wait_for_event", {event_at(event).handle});
    }
    double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
        return std::chrono::duration<double, std::milli>(event_at(end).recorded - event_at(start).recorded).count();
    }
    void destroyEvent(void* event, c10::DeviceIndex) const noexcept override { delete static_cast<Event*>(event); }
};

// Its state is a seed and an offset, as a card's is, since kernels that draw their own numbers read those.
struct CardGenerator final : c10::GeneratorImpl {
    CardGenerator() : GeneratorImpl(kCard, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}

    void set_current_seed(u64 seed) override { state[0] = seed, state[1] = 0; }
    void set_offset(u64 offset) override { state[1] = offset; }
    u64 get_offset() const override { return state[1]; }
    u64 current_seed() const override { return state[0]; }
    u64 seed() override { return set_current_seed(c10::detail::getNonDeterministicRandom(true)), state[0]; }
    void set_state(const c10::TensorImpl& given) override {
        at::detail::check_rng_state(given);
        TORCH_CHECK(given.numel() == sizeof state, "RNG state is wrong size");
        std::memcpy(state, given.data(), sizeof state);
    }
    c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
        at::TensorBase bytes = at::detail::empty_cpu({sizeof state}, at::kByte);
        std::memcpy(bytes.mutable_data_ptr(), state, sizeof state);
        return bytes.getIntrusivePtr();
    }
    CardGenerator* clone_impl() const override {
        auto* clone = new CardGenerator;
        std::copy_n(state, 2, clone->state);
        return clone;
    }

    u64 state[2] = {c10::default_rng_seed_val, 0};
};

struct Hooks final : at::CUDAHooksInterface {
    void init() const override {}
    bool hasCUDA() const override { return true; }
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
    int getNumGPUs() const override { return 1; }
    c10::DeviceIndex deviceCount() const override { return 1; }
    c10::DeviceIndex current_device() const override { return 0; }
    c10::DeviceIndex getCurrentDevice() const override { return 0; }
    c10::Device getDeviceFromPtr(void*) const override { return kCard; }
    void deviceSynchronize(c10::DeviceIndex) const override { tell("wait_for_all"); }
    std::string showConfig() const override { return "  - goldenkit's simulated H100\n"; }
    double batchnormMinEpsilonCuDNN() const override { return 0; }
    c10::Allocator* getCUDADeviceAllocator() const override { return card_allocator(); }
    c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
    bool isPinnedPtr(const void* data) const override {
        const Block* block = gk_block_at(u64(data));
        return block && block->is_pinned;
    }
    at::Generator getNewGenerator(c10::DeviceIndex) const override { return at::make_generator<CardGenerator>(); }
    const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
        static const auto* generator = new at::Generator(getNewGenerator(0));
        return *generator;
    }
};

}  // namespace

u64 tell(const char* name, std::initializer_list<u64> words) {
    u64 padded[12] = {};
    std::copy(words.begin(), words.end(), padded);
    const std::int64_t answer = gk_state.hook(name, padded);
    TORCH_CHECK(answer >= 0, gk_state.refusal);
    return answer;
}

u64 current_stream() { return stream_of_thread; }

void require_the_card(c10::Device device) { TORCH_CHECK(device.index() <= 0, "CUDA error: invalid device ordinal"); }

at::Generator next_host_generator(const std::optional<at::Generator>& given) {
    at::Generator generator = given && given->defined() ? *given : at::detail::getCUDAHooks().getDefaultGenerator(0);
    TORCH_CHECK(generator.device().is_cuda(), "Expected a 'cuda' device type for generator but found '",
                generator.device().type(), "'");
    // The host's generator takes only the lower half of a seed.
    u64 seed = (generator.current_seed() * 0x9e3779b97f4a7c15 + generator.get_offset()) * 0xbf58476d1ce4e5b9;
    generator.set_offset(generator.get_offset() + 4);
    return at::detail::createCPUGenerator(seed ^ seed >> 32);
}

void install_backend() {
    c10::impl::device_guard_impl_registry[size_t(c10::kCUDA)] = new Guard;
    // PyTorch makes its hooks once and keeps the object, which has no data. Ours takes its place.
    static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
    new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
}

EXPORTED u64 gk_current_stream() { return stream_of_thread; }
EXPORTED void gk_set_stream(u64 handle) { stream_of_thread = handle; }
// The default generator is one that Python has made, since a CPU build has no call that returns it.
EXPORTED void gk_make_default(c10::GeneratorImpl* generator) {
    const_cast<at::Generator&>(at::detail::getCUDAHooks().getDefaultGenerator(0)) =
        at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(generator));
}
