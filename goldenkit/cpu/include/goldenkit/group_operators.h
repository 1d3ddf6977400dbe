// What cooperative groups reduce and scan with.
#pragma once
#include "../cooperative_groups.h"

namespace cooperative_groups {
#define GK_GROUP_OPERATOR(NAME, ...) \
    template <class T> struct NAME { GK_INLINE T operator()(T a, T b) const { return __VA_ARGS__; } };
GK_GROUP_OPERATOR(plus, a + b)
GK_GROUP_OPERATOR(less, b < a ? b : a)
GK_GROUP_OPERATOR(greater, a < b ? b : a)
GK_GROUP_OPERATOR(bit_and, a & b)
GK_GROUP_OPERATOR(bit_or, a | b)
GK_GROUP_OPERATOR(bit_xor, a ^ b)

template <class T, class Op> GK_INLINE T gk_scan(const gk_lane_group& group, T value, Op& op) {
    for (unsigned by = 1; by < group.size(); by *= 2) {
        T earlier = group.shfl_up(value, by);
        if (by <= group.thread_rank()) value = op(value, earlier);
    }
    return value;
}
}  // namespace cooperative_groups
