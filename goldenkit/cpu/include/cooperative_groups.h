// Blocks, and groups of lanes within a warp.
#pragma once

#define _COOPERATIVE_GROUPS_H_
// A barrier is known by its line, as __syncthreads() is by its place.
#define GK_SITE const char* file = __builtin_FILE(), int line = __builtin_LINE()

namespace cooperative_groups {

GK_INLINE unsigned gk_flat(uint3 index, dim3 size) { return (index.z * size.y + index.y) * size.x + index.x; }
GK_INLINE unsigned gk_rank() { return gk_flat(threadIdx, blockDim); }
GK_INLINE unsigned gk_block_size() { return blockDim.x * blockDim.y * blockDim.z; }

class thread_group {
public:
    GK_INLINE unsigned long long size() const { return gk_lanes ? __popc(gk_lanes) : gk_block_size(); }
    GK_INLINE unsigned long long num_threads() const { return size(); }
    GK_INLINE unsigned long long thread_rank() const { return gk_lanes ? __popc(gk_lanes & ~(~0u << gk_rank() % 32)) : gk_rank(); }
    GK_INLINE void sync(GK_SITE) const {
        if (gk_lanes) __syncwarp(gk_lanes);
        else gk_barrier(goldenkit::Reduce::None, 0, -line, file, line);
    }
    unsigned gk_lanes;  // 0 for the whole block

protected:
    GK_INLINE explicit thread_group(unsigned lanes) : gk_lanes(lanes) {}
};

struct thread_block : thread_group {
    GK_INLINE explicit thread_block(int) : thread_group(0) {}
    static GK_INLINE void sync(GK_SITE) { gk_barrier(goldenkit::Reduce::None, 0, -line, file, line); }
    static GK_INLINE unsigned size() { return gk_block_size(); }
    static GK_INLINE unsigned num_threads() { return size(); }
    static GK_INLINE unsigned thread_rank() { return gk_rank(); }
    static GK_INLINE dim3 group_index() { return blockIdx; }
    static GK_INLINE dim3 thread_index() { return threadIdx; }
    static GK_INLINE dim3 group_dim() { return blockDim; }
    static GK_INLINE dim3 dim_threads() { return blockDim; }
};

struct grid_group {
    static GK_INLINE unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    static GK_INLINE unsigned long long block_rank() { return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    static GK_INLINE unsigned long long size() { return num_blocks() * gk_block_size(); }
    static GK_INLINE unsigned long long num_threads() { return size(); }
    static GK_INLINE unsigned long long thread_rank() { return block_rank() * gk_block_size() + gk_rank(); }
    static GK_INLINE dim3 block_index() { return blockIdx; }
    static GK_INLINE dim3 dim_blocks() { return gridDim; }
    static GK_INLINE dim3 group_dim() { return gridDim; }
    // As on a GPU, where goldenkit's launches are not cooperative either.
    GK_INLINE bool is_valid() const { return false; }
    GK_INLINE void sync(GK_SITE) const { gk_unsupported("grid.sync()"); }
};

// What tiles and coalesced groups share. Ranks and votes count the group's own lanes only.
class gk_lane_group : public thread_group {
public:
    GK_INLINE unsigned size() const { return __popc(gk_lanes); }
    GK_INLINE unsigned num_threads() const { return size(); }
    GK_INLINE unsigned thread_rank() const { return thread_group::thread_rank(); }
    GK_INLINE unsigned meta_group_rank() const { return meta_rank; }
    GK_INLINE unsigned meta_group_size() const { return meta_size; }

    GK_INLINE int any(int predicate) const { return __any_sync(gk_lanes, predicate); }
    GK_INLINE int all(int predicate) const { return __all_sync(gk_lanes, predicate); }
    GK_INLINE unsigned ballot(int predicate) const { return by_rank(__ballot_sync(gk_lanes, predicate)); }
    template <class T> GK_INLINE unsigned match_any(T value) const { return by_rank(__match_any_sync(gk_lanes, value)); }
    template <class T> GK_INLINE unsigned match_all(T value, int& all) const { return by_rank(__match_all_sync(gk_lanes, value, &all)); }

    template <class T> GK_INLINE T shfl(T value, unsigned rank) const { return from_lane(value, __fns(gk_lanes, 0, rank % size() + 1)); }
    template <class T> GK_INLINE T shfl_up(T value, unsigned by) const { return shfl(value, thread_rank() - (by <= thread_rank() ? by : 0)); }
    template <class T> GK_INLINE T shfl_down(T value, unsigned by) const { return shfl(value, thread_rank() + (by < size() - thread_rank() ? by : 0)); }

protected:
    GK_INLINE gk_lane_group(unsigned lanes, unsigned meta_rank, unsigned meta_size)
        : thread_group(lanes), meta_rank(meta_rank), meta_size(meta_size) {}

    template <class T> GK_INLINE T from_lane(T value, int lane) const {
        unsigned long long pieces[(sizeof(T) + 7) / 8] = {};
        __builtin_memcpy(pieces, &value, sizeof(T));
        for (unsigned long long& piece : pieces) piece = __shfl_sync(gk_lanes, piece, lane);
        __builtin_memcpy(&value, pieces, sizeof(T));
        return value;
    }

private:
    unsigned meta_rank, meta_size;

    GK_INLINE unsigned by_rank(unsigned lanes) const {
        unsigned packed = 0, rank = 0;
        for (unsigned left = gk_lanes; left; left &= left - 1) packed |= unsigned((lanes & left & -left) != 0) << rank++;
        return packed;
    }
};

struct coalesced_group : gk_lane_group {
    GK_INLINE explicit coalesced_group(unsigned lanes, unsigned meta_rank = 0, unsigned meta_size = 1)
        : gk_lane_group(lanes, meta_rank, meta_size) {}
};

template <unsigned Size, class Parent = void> struct thread_block_tile : gk_lane_group {
    static_assert(Size <= 32, "a thread_block_tile of several warps");
    static_assert(Size && !(Size & (Size - 1)), "a tile's size must be a power of two");

    GK_INLINE thread_block_tile(unsigned meta_rank, unsigned meta_size)
        : gk_lane_group(~0u >> (32 - Size) << (gk_rank() % 32 & -Size), meta_rank, meta_size) {}
    template <class Other> GK_INLINE thread_block_tile(const thread_block_tile<Size, Other>& other) : gk_lane_group(other) {}

    static GK_INLINE constexpr unsigned size() { return Size; }
    static GK_INLINE constexpr unsigned num_threads() { return Size; }
    static GK_INLINE unsigned thread_rank() { return gk_rank() % Size; }
    template <class T> GK_INLINE T shfl_xor(T value, unsigned bits) const {
        unsigned lane = gk_rank() % 32, source = lane ^ (bits & 31);
        return from_lane(value, source <= (lane | (Size - 1)) ? source : lane);
    }
};

GK_INLINE thread_block this_thread_block() { return thread_block(0); }
GK_INLINE grid_group this_grid() { return {}; }
GK_INLINE thread_block_tile<1> this_thread() { return {gk_rank(), gk_block_size()}; }
GK_INLINE coalesced_group coalesced_threads(int line = __builtin_LINE()) { return coalesced_group(gk_active_mask(line)); }

template <unsigned Size, class Parent> GK_INLINE thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return {unsigned(parent.thread_rank() / Size), unsigned((parent.size() + Size - 1) / Size)};
}
GK_INLINE coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    if (!size || size > 32 || size & (size - 1)) gk_trap("asked for a tile whose size is not a power of two up to 32");
    unsigned in_warp = min(32u, gk_block_size() - gk_rank() / 32 * 32);
    unsigned among = parent.gk_lanes ? parent.gk_lanes : ~0u >> (32 - in_warp), lanes = 0, rank = 0;
    for (; among; among &= among - 1)
        if (rank++ / size == parent.thread_rank() % 32 / size) lanes |= among & -among;
    return coalesced_group(lanes, parent.thread_rank() / size, (parent.size() + size - 1) / size);
}
template <class Label> GK_INLINE coalesced_group labeled_partition(const gk_lane_group& parent, Label label) {
    unsigned lanes = __match_any_sync(parent.gk_lanes, (unsigned long long)label);
    unsigned leaders = __ballot_sync(parent.gk_lanes, gk_rank() % 32 == __ffs(lanes) - 1);
    return coalesced_group(lanes, __popc(leaders & ((lanes & -lanes) - 1)), __popc(leaders));
}
GK_INLINE coalesced_group binary_partition(const gk_lane_group& parent, bool predicate) {
    unsigned chosen = __ballot_sync(parent.gk_lanes, predicate);
    if (!chosen || chosen == parent.gk_lanes) return coalesced_group(parent.gk_lanes);
    return coalesced_group(predicate ? chosen : parent.gk_lanes & ~chosen, predicate, 2);
}

template <class Group> GK_INLINE void sync(const Group& group, GK_SITE) { group.sync(file, line); }
template <class Group> GK_INLINE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> GK_INLINE auto group_size(const Group& group) { return group.size(); }
template <class Group, class F, class... A> GK_INLINE void invoke_one(const Group& group, F&& function, A&&... arguments) {
    if (group.thread_rank() == 0) function(static_cast<A&&>(arguments)...);
}

}  // namespace cooperative_groups
