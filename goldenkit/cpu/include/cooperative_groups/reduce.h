#pragma once
#include "../goldenkit/group_operators.h"

namespace cooperative_groups {
template <unsigned Size, class Parent, class T, class Op>
GK_INLINE T reduce(const thread_block_tile<Size, Parent>& tile, T value, Op op) {
    for (unsigned bit = Size / 2; bit; bit /= 2) value = op(value, tile.shfl_xor(value, bit));
    return value;
}
template <class T, class Op> GK_INLINE T reduce(const coalesced_group& group, T value, Op op) {
    return group.shfl(gk_scan(group, value, op), group.size() - 1);
}
}  // namespace cooperative_groups
