// A `cuda` device for PyTorch whose memory is the host's. library.py mirrors the structs here.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <cstdint>
#include <initializer_list>

#define EXPORTED extern "C" __attribute__((visibility("default")))

using u32 = std::uint32_t;
using u64 = std::uint64_t;

// One allocation.
struct Block {
    u64 address, size;
    u64 serial;
    u64 written_at;  // in `State::ticks`
    u64 writer;      // 0 for nobody, kManyWriters, or Python's number for the one kernel that has written to it
    u32 element_size, poison, is_pinned;
    u32 is_watched;  // a kernel left poison in it, so Python wants to hear of reads
};
constexpr u64 kManyWriters = 1;

// The part of an allocation that an operator reads or writes.
struct Touch {
    u64 address, element_size, writes, axes;
    const std::int64_t *sizes, *strides;
};

struct State {
    // Tells Python of something. If the answer is negative, `refusal` says why it cannot go on.
    std::int64_t (*hook)(const char* name, const u64* words);
    char refusal[512];
    double seconds_left;
    u64 most_resident_bytes, card_bytes;
    u64 bytes, most_bytes, serial;
    u64 ticks, synchronised_at;  // operators so far, and when the host last waited for them
    u32 poison, watches_streams, is_capturing;
    u32 is_quiet;  // goldenkit's own operators are running, which count as no work and no write
};
EXPORTED State gk_state;

inline const c10::Device kCard(c10::kCUDA, 0);

// backend.cpp
u64 tell(const char* name, std::initializer_list<u64> words = {});
u64 current_stream();
void require_the_card(c10::Device);
at::Generator next_host_generator(const std::optional<at::Generator>& of_the_card);
void install_backend();

// memory.cpp
EXPORTED Block* gk_block_at(u64 address);
c10::Allocator* card_allocator();
c10::Allocator* pinned_allocator();
at::Tensor described(at::Tensor);
// Returns a CUDA tensor with the values of a CPU one, over the same bytes if nothing else has them.
at::Tensor moved_to_the_card(const at::Tensor&);
void take_memory(const at::Tensor& from_host, const at::Tensor& onto_card);
void install_allocators();

// While one of these lives, its thread's CPU tensors get memory that can become the card's without a copy.
struct ResultsWanted {
    ResultsWanted();
    ~ResultsWanted();
    bool before;
};

// operators.cpp
void keep_for_the_capture(void* freed);

// precision.cpp
void call_cpu_kernel(const c10::OperatorHandle&, torch::jit::Stack&);
double likely_seconds(const c10::OperatorHandle&, const torch::jit::Stack&);

// Returns a value with each tensor in it replaced.
template <class Change> c10::IValue with_each_tensor(const c10::IValue& value, Change change) {
    auto changed = [&](const at::Tensor& tensor) { return tensor.defined() ? at::Tensor(change(tensor)) : tensor; };
    if (value.isTensor()) return changed(value.toTensor());
    if (value.isTensorList()) {
        c10::List<at::Tensor> list;
        for (const at::Tensor& tensor : value.toTensorVector()) list.push_back(changed(tensor));
        return list;
    }
    if (!value.isOptionalTensorList()) return value;
    c10::List<std::optional<at::Tensor>> list;
    for (const auto& tensor : value.toOptionalTensorVector())
        list.push_back(tensor ? std::optional(changed(*tensor)) : std::nullopt);
    return list;
}

template <class Visit> void each_tensor(const c10::IValue& value, Visit visit) {
    if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
    if (value.isTensorList() || value.isOptionalTensorList())
        for (const c10::IValue& item : value.toListRef()) each_tensor(item, visit);
}

inline bool is_written(const c10::Argument& argument) {
    return argument.alias_info() && argument.alias_info()->isWrite();
}

// Returns "mm" for aten::mm.out.
inline std::string_view bare_name(const c10::OperatorHandle& op) {
    return std::string_view(op.operator_name().name).substr(sizeof "aten::" - 1);
}
