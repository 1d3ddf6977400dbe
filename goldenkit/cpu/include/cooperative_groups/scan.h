#pragma once
#include "../goldenkit/group_operators.h"

namespace cooperative_groups {
template <class T, class Op = plus<T>> GK_INLINE T inclusive_scan(const gk_lane_group& group, T value, Op op = {}) {
    return gk_scan(group, value, op);
}
template <class T, class Op = plus<T>> GK_INLINE T exclusive_scan(const gk_lane_group& group, T value, Op op = {}) {
    T earlier = group.shfl_up(gk_scan(group, value, op), 1);
    return group.thread_rank() ? earlier : T{};
}
}  // namespace cooperative_groups
