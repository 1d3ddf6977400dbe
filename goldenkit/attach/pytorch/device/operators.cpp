// Runs ATen's operators on CUDA tensors, by calling their CPU kernels on the same bytes.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <deque>
#include <list>
#include <unordered_set>

#include "device.h"

namespace {

using Stack = torch::jit::Stack;
using Names = std::unordered_set<std::string_view>;

// Their CPU kernels touch only sizes and storage, and so serve any device, as those of views do.
const Names kOfAnyDevice = {"set_", "resize_", "is_set_to"};
// These have one kernel for all devices, which then chooses by the device.
constexpr const char* kChoosing[] = {"copy_", "convolution", "convolution_backward"};
// The host must wait for these, as it must for any that returns a number.
const Names kWaiting = {"nonzero",    "masked_select",      "_unique", "_unique2",
                        "unique_dim", "unique_consecutive", "bincount"};
const Names kOverwriting = {"copy_", "fill_", "zero_", "normal_", "uniform_", "random_", "bernoulli_", "exponential_"};

at::Tensor empty(c10::IntArrayRef size, std::optional<at::ScalarType> type, std::optional<c10::Layout>,
                 std::optional<c10::Device> device, std::optional<bool>, std::optional<c10::MemoryFormat> format) {
    require_the_card(device.value_or(kCard));
    return described(at::detail::empty_generic(size, card_allocator(), c10::DispatchKeySet(c10::DispatchKey::CUDA),
                                               c10::dtype_or_default(type), format));
}

at::Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<at::ScalarType> type,
                         std::optional<c10::Layout>, std::optional<c10::Device> device, std::optional<bool>) {
    require_the_card(device.value_or(kCard));
    return described(at::detail::empty_strided_generic(
        size, stride, card_allocator(), c10::DispatchKeySet(c10::DispatchKey::CUDA), c10::dtype_or_default(type)));
}

// No address is used again while streams are watched.
void record_stream(at::Tensor&, c10::Stream) {}

// The budget is of this thread's CPU time, so that a busy machine skips no more tests.
double seconds_worked() {
    timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec + 1e-9 * used.tv_nsec;
}

struct Captured {
    Captured(c10::OperatorHandle op, Stack given, Stack results) : op(op), given(given), results(results) {}
    c10::OperatorHandle op;
    Stack given, results;
};

// What a graph needs in order to be replayed.
struct Capture {
    std::deque<Captured> operators;
    std::vector<void*> freed;
};

std::list<Capture>& captures() {
    static auto* all = new std::list<Capture>;
    return *all;
}

// One call of an operator.
class Call {
  public:
    Call(const c10::OperatorHandle& op, Stack arguments) : op_(op), given_(std::move(arguments)) {}

    Stack run() {
        require_one_device();
        if (gk_state.is_quiet) return computed();
        if (likely_seconds(op_, given_) > gk_state.seconds_left) tell("out_of_seconds");
        const double start = seconds_worked();
        announce_reads();
        Stack results = computed();
        if (gk_state.is_capturing) return capture(results), results;
        announce(results);
        gk_state.seconds_left -= seconds_worked() - start;
        return results;
    }

  private:
    const std::vector<c10::Argument>& arguments() const { return op_.schema().arguments(); }

    void require_one_device() const {
        if (bare_name(op_) == "copy_") return;
        for (size_t i = 0; i < given_.size(); ++i) {
            const std::string& name = arguments()[i].name();
            if ((name == "indices" && given_[i].isList()) || name.ends_with("lengths")) continue;
            each_tensor(given_[i], [&](const at::Tensor& tensor) {
                TORCH_CHECK(
                    tensor.is_cuda() || (!tensor.dim() && !is_written(arguments()[i])),
                    "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and ",
                    tensor.device(), "! (when checking argument ", name, " of ", bare_name(op_), ")");
            });
        }
    }

    at::Tensor on_host(const at::Tensor& card) {
        if (!card.is_cuda()) return card;
        for (auto& [known, host] : views_)
            if (known.is_same(card)) return host;
        // It can be resized, as an `out=` may be, and then has memory of its own.
        c10::Storage storage(c10::Storage::use_byte_size_t(), card.storage().nbytes(),
                             c10::DataPtr(const_cast<void*>(card.storage().data()), c10::kCPU), c10::GetCPUAllocator(),
                             true);
        auto host = at::detail::make_tensor<c10::TensorImpl>(std::move(storage),
                                                             c10::DispatchKeySet(c10::DispatchKey::CPU), card.dtype());
        host.unsafeGetTensorImpl()->set_sizes_and_strides(card.sizes(), card.strides(), card.storage_offset());
        host._set_conj(card.is_conj()), host._set_neg(card.is_neg());
        return views_.emplace_back(card, host).second;
    }

    Stack computed() {
        Stack stack;
        bool has_generator = false;
        for (size_t i = 0; i < given_.size(); ++i) {
            const bool is_generator = arguments()[i].name() == "generator";
            has_generator |= is_generator;
            if (is_generator) stack.push_back(next_host_generator(given_[i].toOptional<at::Generator>()));
            else if (given_[i].isDevice())
                stack.push_back((require_the_card(given_[i].toDevice()), c10::Device("cpu")));
            else stack.push_back(with_each_tensor(given_[i], [&](const at::Tensor& each) { return on_host(each); }));
        }
        // An operator that takes no generator would draw from the host's.
        std::optional<at::Tensor> host_state;
        at::Generator host_generator = at::detail::getDefaultCPUGenerator();
        if (!has_generator && op_.hasTag(at::Tag::nondeterministic_seeded)) {
            host_state = host_generator.get_state();
            host_generator.set_state(next_host_generator({}).get_state());
        }
        {
            c10::impl::ExcludeDispatchKeyGuard below(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                     c10::autocast_dispatch_keyset);
            ResultsWanted wanted;
            call_cpu_kernel(op_, stack);
        }
        if (host_state) host_generator.set_state(*host_state);
        for (size_t i = 0; i < stack.size(); ++i) stack[i] = result(i, stack[i]);
        for (auto& [card, host] : views_) {
            if (host.storage().data() != card.storage().data()) take_memory(host, card);
            else if (host.sizes() != card.sizes() || host.strides() != card.strides())
                card.unsafeGetTensorImpl()->set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
        }
        return stack;
    }

    c10::IValue result(size_t number, const c10::IValue& of_host) const {
        const c10::AliasInfo* alias = op_.schema().returns()[number].alias_info();
        for (size_t i = 0; alias && i < given_.size(); ++i)
            if (arguments()[i].alias_info() && *arguments()[i].alias_info() == *alias) return given_[i];
        return with_each_tensor(of_host, moved_to_the_card);
    }

    static Touch touch(const at::Tensor& tensor, bool writes) {
        return {u64(tensor.const_data_ptr()), tensor.itemsize(),      writes, u64(tensor.dim()),
                tensor.sizes().data(),        tensor.strides().data()};
    }

    // Python hears of a read of a watched block before the operator, which may overwrite it or fail on it.
    void announce_reads() const {
        for (size_t i = 0; i < given_.size(); ++i) {
            if (arguments()[i].is_out() || (!i && kOverwriting.count(bare_name(op_)))) continue;
            each_tensor(given_[i], [&](const at::Tensor& tensor) {
                const Block* block = tensor.numel() ? gk_block_at(u64(tensor.const_data_ptr())) : nullptr;
                if (!block || !block->is_watched) return;
                const Touch read = touch(tensor, false);
                tell("read", {u64(&read)});
            });
        }
    }

    void capture(const Stack& results) const {
        TORCH_CHECK(!waits_for(results), "CUDA error: operation not permitted when stream is capturing");
        const Captured& kept = captures().back().operators.emplace_back(op_, given_, results);
        tell("captured", {u64(op_.operator_name().name.c_str()), u64(&kept), current_stream()});
    }

    bool waits_for(const Stack& results) const {
        if (bare_name(op_) == "copy_")
            return given_[0].toTensor().is_cuda() != given_[1].toTensor().is_cuda() && !given_[2].toBool();
        return kWaiting.count(bare_name(op_)) || std::ranges::any_of(results, &c10::IValue::isScalar);
    }

    void announce(const Stack& results) const {
        ++gk_state.ticks;
        std::vector<Touch> touches;
        auto add = [&](const c10::IValue& value, bool writes) {
            each_tensor(value, [&](const at::Tensor& tensor) {
                if (!tensor.numel() || !tensor.is_cuda()) return;
                if (gk_state.watches_streams) touches.push_back(touch(tensor, writes));
                if (Block* block = writes ? gk_block_at(u64(tensor.const_data_ptr())) : nullptr)
                    block->writer = kManyWriters, block->written_at = gk_state.ticks;
            });
        };
        const bool waits = waits_for(results);
        for (size_t i = 0; i < given_.size(); ++i) add(given_[i], is_written(arguments()[i]));
        for (const c10::IValue& each : results) add(each, true);
        if (gk_state.watches_streams)
            tell("operator",
                 {u64(op_.operator_name().name.c_str()), u64(touches.data()), touches.size(), current_stream(), waits});
        if (waits) gk_state.synchronised_at = gk_state.ticks;
    }

    const c10::OperatorHandle op_;
    const Stack given_;
    std::vector<std::pair<at::Tensor, at::Tensor>> views_;  // each CUDA tensor, and the CPU one over its bytes
};

void on_the_cpu(const c10::OperatorHandle& op, Stack* stack) {
    const size_t count = op.schema().arguments().size();
    Call call(op, torch::jit::pop(*stack, count));
    for (c10::IValue& result : call.run()) stack->push_back(std::move(result));
}

void of_any_device(const c10::OperatorHandle& op, Stack* stack) {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    each_tensor(stack->back(), described);
}

void unconverted(const c10::OperatorHandle& op, Stack* stack) {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

std::optional<torch::CppFunction> kernel_for(const c10::OperatorHandle& op) {
    using torch::CppFunction;
    const auto& returns = op.schema().returns();
    if (op.hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
        if (kOfAnyDevice.count(bare_name(op))) return CppFunction::makeFromBoxedFunction<of_any_device>();
        if (!returns.empty() && returns[0].alias_info() && !is_written(returns[0]))
            return CppFunction::makeFromBoxedFunction<unconverted>();
        return CppFunction::makeFromBoxedFunction<on_the_cpu>();
    }
    if (!op.hasKernelForDispatchKey(c10::DispatchKey::CUDA)) return {};
    // That is the composite kernel if it has one, and otherwise an error that names it.
    return CppFunction::makeFromBoxedFunction<unconverted>();
}

struct Silence final : c10::WarningHandler {
    void process(const c10::Warning&) override {}
};

}  // namespace

// Only aten:: is served. An extension's CPU kernel must never stand in for its CUDA one.
EXPORTED void gk_take_over() {
    install_allocators();
    install_backend();
    Silence silence;  // a CUDA build warns that its kernels are replaced
    c10::WarningUtils::WarningHandlerGuard guard(&silence);
    auto& library = *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
        const auto op = c10::Dispatcher::singleton().findSchema(name);
        if (!op || !name.name.starts_with("aten::")) continue;
        if (auto kernel = kernel_for(*op)) library.impl(c10::toString(name).c_str(), std::move(*kernel));
    }
    for (const char* name : kChoosing) library.impl(name, torch::CppFunction::makeFromBoxedFunction<on_the_cpu>());
    library.impl("empty.memory_format", empty);
    library.impl("empty_strided", empty_strided);
    library.impl("record_stream", record_stream);
}

void keep_for_the_capture(void* freed) { captures().back().freed.push_back(freed); }

EXPORTED u64 gk_begin_capture() { return gk_state.is_capturing = true, u64(&captures().emplace_back()); }

EXPORTED void gk_drop_capture(const Capture* dropped) {
    if (!dropped || gk_state.is_capturing) return;
    for (void* data : dropped->freed) card_allocator()->raw_deallocate(data);
    captures().remove_if([&](const Capture& each) { return &each == dropped; });
}

// Runs an operator again, and leaves its results where they were when it was captured.
EXPORTED int gk_replay(const Captured* captured) try {
    c10::InferenceMode unrecorded;
    std::vector<at::Tensor> kept, fresh;
    for (const c10::IValue& each : captured->results) each_tensor(each, [&](auto& t) { kept.push_back(t); });
    for (const c10::IValue& each : Call(captured->op, captured->given).run())
        each_tensor(each, [&](auto& t) { fresh.push_back(t); });
    for (size_t i = 0; i < kept.size(); ++i)
        if (!kept[i].is_same(fresh[i])) kept[i].tensor_data().copy_(fresh[i]);
    return 0;
} catch (const std::exception& error) {
    std::strncpy(gk_state.refusal, error.what(), sizeof gk_state.refusal - 1);
    return 1;
}
