#include "checks/conflicts.h"

void Conflicts::add(Warp& warp, const Instruction& in, u32 lane, Action action, u64 address, const Record& past,
                    Action past_action, Gap gap) {
    const u64 distance = past.block != warp.block->number + 1 ? 2 : past.thread() / 32 != warp.number;
    const u64 kinds = 1 + u32(gap) + 16 * (distance + 4 * (u32(past_action) + 4 * u32(action)));
    const u64 key = kinds << 44 | u64(warp.block->request->code[past.instruction()].site) << 22 | in.site;
    if (key != std::exchange(latest_key_, key)) {
        auto [found, is_new] = seen_.try_emplace(key, Seen{list_.size(), 0});
        if (is_new) list_.emplace_back().gap = gap;
        latest_ = &found->second;
    }
    Conflict& conflict = list_[latest_->index];
    const u32 reader = action == Action::read ? warp.thread(lane) : past.thread();
    conflict.readers[reader / 32] |= 1u << reader % 32;
    const u64 before = latest_->count++;
    if (before & (before - 1)) return;
    (before ? conflict.other_earlier : conflict.earlier) =
        Event{past.block - 1, address, past.thread(), past.instruction(), past_action, 1, {}};
    (before ? conflict.other_later : conflict.later) = event(warp, in, lane, address, action);
}
