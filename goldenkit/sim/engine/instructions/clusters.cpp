// The barrier of a cluster, and the addresses of its blocks' shared memory.
#include "core/machine.h"

namespace {

void release_waiters(Warp& warp, Cluster& cluster) {
    u32 going = warp.cluster_waiting & warp.cluster_passed;
    if (!going) return;
    warp.machine->checks.tell(&Check::barrier_passes, &cluster, warp, going);
    warp.block->knows_cluster = true;
    warp.cluster_waiting &= ~going, warp.cluster_passed &= ~going, warp.ready |= going;
}

void arrive(Warp& warp, const Instruction& in, u32 mask) {
    warp.machine->checks.tell(&Check::barrier_arrives, warp.block->cluster, warp, in, mask);
    warp.block->has_waited |= warp.has_waited;
    warp.cluster_arrived |= mask;
    finish_cluster_barrier(warp);
}

void wait(Warp& warp, const Instruction&, u32 mask) {
    warp.cluster_waiting |= mask, warp.ready &= ~mask;
    release_waiters(warp, *warp.block->cluster);
}

// `offset` numbers the register as CLUSTER_REGISTERS in operands.py does.
void read_register(Warp& warp, const Instruction& in, u32 mask) {
    const Request& request = *warp.block->request;
    u64 axis = in.offset % 3, index = warp.block->number;
    for (u32 before = 0; before < axis; ++before) index /= request.grid[before];
    index %= request.grid[axis];
    u64 size = request.cluster[axis], whole[] = {rank_of(*warp.block), warp.block->cluster->blocks.size(), 0};
    u64 values[] = {index / size, request.grid[axis] / size, index % size, size, whole[axis]};
    FOR_LANES(lane, mask) warp.set(in.operands[0], lane, values[in.offset / 3]);
}

u64 map_address(const Instruction&, u64 a, u64 b, u64, u64) { return (a & ~low_bits(32)) | in_block(a, u32(b)); }

void rank_of_address(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        const u32 tag = u32(warp.get(in.operands[1], lane)) >> 24;
        warp.set(in.operands[0], lane, tag ? tag - 1 : rank_of(*warp.block));
    }
}

}  // namespace

extern const Handlers kClusters = {
    steering("cluster.arrive", arrive), steering("cluster.wait", wait),  {"cluster.register", read_register},
    {"mapa", each<map_address>},        {"getctarank", rank_of_address},
};

void finish_cluster_barrier(Warp& last) {
    Cluster& cluster = *last.block->cluster;
    for (Block& block : cluster.blocks)
        for (Warp& warp : block.warps)
            if (warp.live & ~warp.cluster_arrived) return;
    last.machine->checks.tell(&Check::barrier_completes, &cluster);
    cluster.idle_turns = 0;
    for (Block& block : cluster.blocks) {
        for (Warp& warp : block.warps) {
            warp.cluster_passed |= std::exchange(warp.cluster_arrived, 0);
            release_waiters(warp, cluster);
        }
    }
}

Block& owner_of(Warp& warp, const Instruction& in, u32 lane, u64& address) {
    std::vector<Block>& blocks = warp.block->cluster->blocks;
    u64 rank = ((address - kSharedWindow) >> 24) - 1;
    if (rank >= kLargestCluster) return *warp.block;
    if (rank >= blocks.size())
        stop(warp, in, lane, Stop::crash, "used the shared memory of a block that its cluster does not have");
    // An arrival that nobody is left to wait for does no harm.
    if (!blocks[rank].live_warps && !in.has(Mod::arrival))
        stop(warp, in, lane, Stop::crash, "used the shared memory of a block that had exited");
    if (&blocks[rank] != warp.block && !warp.block->knows_cluster)
        stop(warp, in, lane, Stop::race,
             "used the shared memory of another block, which need not have started. Missing: cluster.sync() before "
             "that");
    address = in_shared(address & 0xffffff);
    return blocks[rank];
}
