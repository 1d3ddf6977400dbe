// Calls ATen's CPU kernels so that they are as accurate as a card's. Those sum 16-bit floats in float32, and
// float32 as a tree. Several CPU kernels do neither.
#include <ATen/Parallel.h>

#include <unordered_set>

#include "device.h"

namespace {

using Names = std::unordered_set<std::string_view>;

const Names kProducts = {"mm",       "bmm",    "addmm",   "addmm_",           "baddbmm",
                         "baddbmm_", "addbmm", "addbmm_", "_addmm_activation"};
// Their forward passes return statistics in float32, and they may mix that with 16 bits.
const Names kNorms = {"native_layer_norm", "native_batch_norm", "_native_batch_norm_legit", "_weight_norm_interface"};
const Names kNormGradients = {"native_layer_norm_backward", "native_batch_norm_backward",
                              "_weight_norm_interface_backward"};
const Names kOtherSums = {"addmv",
                          "addmv_",
                          "dot",
                          "vdot",
                          "convolution",
                          "convolution_backward",
                          "native_group_norm",
                          "native_group_norm_backward",
                          "_softmax",
                          "_log_softmax",
                          "_softmax_backward_data",
                          "_log_softmax_backward_data",
                          "sum",
                          "nansum",
                          "mean",
                          "prod",
                          "cumsum",
                          "cumprod",
                          "_logcumsumexp",
                          "var",
                          "std",
                          "var_mean",
                          "std_mean",
                          "norm",
                          "linalg_vector_norm",
                          "trace",
                          "nll_loss_forward",
                          "nll_loss2d_forward",
                          "nll_loss_backward",
                          "mse_loss",
                          "mse_loss_backward",
                          "smooth_l1_loss",
                          "huber_loss",
                          "binary_cross_entropy",
                          "embedding_dense_backward",
                          "avg_pool2d",
                          "avg_pool2d_backward",
                          "avg_pool3d",
                          "_adaptive_avg_pool2d",
                          "_adaptive_avg_pool2d_backward",
                          "upsample_bilinear2d",
                          "upsample_bilinear2d_backward",
                          "upsample_bicubic2d",
                          "grid_sampler_2d",
                          "grid_sampler_2d_backward",
                          "col2im",
                          "unfold_backward",
                          "_cdist_forward",
                          "addcmul",
                          "addcdiv",
                          "pow",
                          "rsqrt",
                          "sigmoid_backward",
                          "tanh_backward"};
// They add up float32 in one long chain, which loses two more digits than a tree does over 32,000 terms.
const Names kChainedSums = {
    "_log_softmax_backward_data", "native_layer_norm_backward", "norm", "linalg_vector_norm", "dot", "vdot"};

bool is_narrow(at::ScalarType type) { return type == at::kHalf || type == at::kBFloat16; }

void call(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

// A broadcast stays one, since the strides of an operator's arguments decide those of its result.
at::Tensor widened(const at::Tensor& tensor, at::ScalarType wide) {
    at::Tensor distinct = tensor;
    for (int axis = 0; axis < tensor.dim(); ++axis)
        if (!tensor.stride(axis) && tensor.size(axis) > 1) distinct = distinct.narrow(axis, 0, 1);
    return distinct.is_same(tensor) ? tensor.to(wide) : distinct.to(wide).expand(tensor.sizes());
}

void call_widened(const c10::OperatorHandle& op, torch::jit::Stack& stack, at::ScalarType narrow) {
    const auto& arguments = op.schema().arguments();
    const bool is_norm = kNorms.count(bare_name(op)), is_norm_gradient = kNormGradients.count(bare_name(op));
    const at::ScalarType wide = narrow == at::kFloat ? at::kDouble : at::kFloat;
    const auto is_to_widen = [&](at::ScalarType type) {
        return narrow == at::kFloat ? type == narrow : is_narrow(type);
    };
    at::ScalarType first = narrow, others = is_norm ? at::kFloat : narrow;
    std::vector<std::pair<at::Tensor, at::Tensor>> written;
    for (size_t i = 0; i < arguments.size(); ++i) {
        const std::string& name = arguments[i].name();
        if (name == "half_to_float" && std::exchange(stack[i], false).toBool()) first = at::kFloat;
        if ((name == "dtype" || name == "input_dtype") && !stack[i].isNone()) {
            first = stack[i].toScalarType();
            if (is_to_widen(first)) stack[i] = wide;
        }
        if (name == "weight" && is_norm_gradient && stack[i].isTensor() && stack[i].toTensor().defined())
            others = stack[i].toTensor().scalar_type();
        stack[i] = with_each_tensor(stack[i], [&](const at::Tensor& tensor) {
            if (!is_to_widen(tensor.scalar_type())) return tensor;
            at::Tensor copy = widened(tensor, wide);
            if (is_written(arguments[i])) written.emplace_back(tensor, copy);
            return copy;
        });
    }
    call(op, stack);
    for (auto& [tensor, copy] : written)
        (tensor.sizes() == copy.sizes() ? tensor : tensor.resize_as_(copy)).copy_(copy);
    for (size_t i = 0; i < stack.size(); ++i) {
        if (op.schema().returns()[i].alias_info()) continue;
        stack[i] = with_each_tensor(stack[i], [&](const at::Tensor& result) {
            return result.scalar_type() == wide ? result.to(i ? others : first) : result;
        });
    }
}

bool is_all_float32(const torch::jit::Stack& stack) {
    bool all = true;
    for (const c10::IValue& argument : stack)
        each_tensor(argument, [&](const at::Tensor& tensor) { all &= tensor.scalar_type() == at::kFloat; });
    return all;
}

}  // namespace

void call_cpu_kernel(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    const std::string_view name = bare_name(op);
    std::optional<at::ScalarType> narrow;
    bool is_mixed = false;
    for (const c10::IValue& argument : stack)
        each_tensor(argument, [&](const at::Tensor& tensor) {
            if (is_narrow(tensor.scalar_type()) && !narrow) narrow = tensor.scalar_type();
        });
    // After half_to_float, only the last argument says that the gradient is to be narrow.
    if (!narrow && name.ends_with("softmax_backward_data") && stack.size() == 4 && is_narrow(stack[3].toScalarType()))
        narrow = stack[3].toScalarType();
    if (!narrow)
        return kChainedSums.count(name) && is_all_float32(stack) ? call_widened(op, stack, at::kFloat)
                                                                 : call(op, stack);
    for (const c10::IValue& argument : stack)
        each_tensor(argument, [&](const at::Tensor& tensor) {
            is_mixed |= (tensor.is_floating_point() || tensor.is_complex()) && tensor.scalar_type() != narrow;
        });
    // Mixed types are left to the kernel, which refuses or promotes them as a card's does.
    const bool may_mix = kNorms.count(name) || kNormGradients.count(name) || name.ends_with("softmax_backward_data");
    if (may_mix || (!is_mixed && (kProducts.count(name) || kOtherSums.count(name))))
        return call_widened(op, stack, *narrow);
    const torch::jit::Stack given = stack;
    try {
        call(op, stack);
    } catch (const c10::Error& error) {
        const bool lacks_the_type = error.msg().find("not implemented for '" + std::string(c10::toString(*narrow))) + 1;
        if (!lacks_the_type || is_mixed) throw;
        call_widened(op, stack = given, *narrow);
    }
}

// An operator cannot be stopped once it runs. These rates are those of a quick core, so it errs toward running.
double likely_seconds(const c10::OperatorHandle& op, const torch::jit::Stack& stack) {
    constexpr double kProductsPerSecond = 50e9, kElementsPerSecond = 1e9;
    // Drawing is ten times as quick, but random data is a test's input, and goes on through kernels and a reference.
    constexpr double kDrawsPerSecond = 15e6;
    std::vector<at::Tensor> tensors;
    double elements = 0;
    for (const c10::IValue& argument : stack)
        each_tensor(argument, [&](const at::Tensor& tensor) {
            if (!op.schema().arguments()[&argument - stack.data()].is_out()) tensors.push_back(tensor);
            elements = std::max<double>(elements, tensor.numel());
        });
    if (op.hasTag(at::Tag::nondeterministic_seeded)) return elements / kDrawsPerSecond;
    if (!kProducts.count(bare_name(op)) || !tensors.back().dim()) return elements / kElementsPerSecond;
    return double(tensors.rbegin()[1].numel()) * tensors.back().size(-1) / kProductsPerSecond / at::get_num_threads();
}
