// The race detector.
//
// Algorithm. Each region has shadow memory, in cells as wide as its narrowest access so far. A cell holds a Record of
// its last write, of two reads and of two atomics. A new access is compared with those that it could conflict with, and
// each that does not happen before it (happens_before.h) is a conflict, for which `gap_between` says what is missing.
//
// Most reads can race with nothing, and two rules spare their records without losing a conflict:
// - A region of global memory is taken to be only read, until it is written. If it had been read by then, the launch
//   starts over with that region's reads recorded.
// - A read of shared memory that nothing has written since the block's last barrier goes into a log. The next barrier
//   drops the log, and a write before it turns the log into records.
//
// Blind spots.
// - A cell keeps two readers, so a write that is ordered after both but not after a third is missed.
// - It sees one schedule. A race on a path that only another schedule takes is found only if a replay takes it.
// - It does not watch the heap of malloc(). A thread's local memory cannot race.
// - A store by the asynchronous proxy needs no proxy fence after an earlier access, nor does mbarrier.init.
#include <sys/mman.h>

#include <algorithm>
#include <optional>

#include "checks/checks.h"

namespace {

// The records that a cell keeps, by Action. With two, one is another thread's than the next writer's.
constexpr u32 kKept[] = {2, 1, 2};
constexpr u64 kHostPage = 4096, kLeastHuge = 64 << 10, kLongestLog = 1 << 20, kCheapRestart = 100'000;

// Zeroed records, which take memory only where they are used.
class Records {
  public:
    Records(u64 count, Budget& budget) : bytes_(count * sizeof(Record)), budget_(budget) {
        void* memory =
            mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED) throw OutOfRecords{};
        data = static_cast<Record*>(memory);
    }
    Records(const Records&) = delete;
    ~Records() { munmap(data, bytes_); }

    // Charges the budget for at most that many more bytes in use.
    void use(u64 bytes) {
        if (charged_ == bytes_) return;
        bytes = std::min(bytes, bytes_ - charged_);
        budget_.spend(bytes);
        // Huge pages are quicker to fault in, but are wasted on a buffer of which a kernel touches little.
        if ((charged_ += bytes) == bytes_ && bytes_ >= kLeastHuge) madvise(data, bytes_, MADV_HUGEPAGE);
    }
    u64 charged() const { return charged_; }

    Record* data;

  private:
    u64 bytes_, charged_ = 0;
    Budget& budget_;
};

struct Shadow {
    u32 shift = 4;                        // a cell has 2^shift bytes
    std::unique_ptr<Records> records[3];  // by Action

    Record* of(Action action) const { return records[u32(action)] ? records[u32(action)]->data : nullptr; }
};

struct LoggedRead {
    Record first_lane;
    u32 met_own_warp, mask, size, first_offset;
    u32 scattered;  // where its offsets are, if they are not a base and a stride
    Places::Shape shape;
};

// One block's part of a region of shared memory. The masks have a bit for each 64th of the region.
struct SharedShadow {
    Shadow shadow;
    u32 since = 0;  // the barrier from which on the masks and the log count
    u64 written = 0, read = 0, logged = 0, in_flight = 0;
    u32 flying[64] = {};  // accesses
    std::vector<LoggedRead> log;
    std::vector<u32> offsets;
};

// The records of one cell, by Action. Those of an action that its region has not seen are null.
using Cell = std::array<const Record*, 3>;

INLINE u32 part_shift(const Region& region) { return region.size <= 64 ? 0 : 58 - __builtin_clzll(region.size - 1); }
INLINE u64 cell_offset(const Region& region, u64 offset) { return region.address % 16 + offset; }

class RaceDetector final : public Check {
  public:
    RaceDetector(Machine& machine, HappensBefore& order, Conflicts& conflicts)
        : machine_(machine),
          request_(machine.request),
          order_(order),
          conflicts_(conflicts),
          global_(request_.region_count) {
        // A launch that uses the heap cannot start over.
        if (request_.uses_heap || !machine.card.heap.is_empty()) track_all_reads();
    }

    bool hears(AccessKind) const override { return true; }

    void block_starts(Block& block) override {
        if (block.slot >= shared_.size()) shared_.resize(block.slot + 1);
        for (SharedShadow& state : shared_[block.slot])
            if (std::exchange(state.in_flight, 0)) std::fill_n(state.flying, 64, 0);
    }

    void access(Warp& warp, Access& access) override {
        if (access.is_shared()) return access_shared(warp, access);
        Region& region = access.region;
        if (!region.tracks_reads) {
            if (access.action == Action::read) return;
            region.tracks_reads = true;
            if (region.first_read && machine_.outcome.steps > kCheapRestart) track_all_reads();
            if (region.first_read) throw StartOver{};
        }
        saw_narrow_atomic_ |= access.in.has(Mod::cta);
        record<false>(warp, access, global_[machine_.number_of(region)], true);
    }

    // The access gets the time and the thread of its end.
    void access_completes(Warp& warp, const AsyncOperation& operation, Access& access, u32 begun_by) override {
        Shadow* shadow = &global_[machine_.number_of(access.region)];
        if (access.is_shared()) {
            SharedShadow& state = shared_shadow(access);
            shadow = &state.shadow;
            const u32 part = u32(access.base >> part_shift(access.region));
            if (state.flying[part] && !--state.flying[part]) state.in_flight &= ~(u64(1) << part);
            (access.action == Action::read ? state.read : state.written) |= parts_of(access);
        }
        Record* records = shadow->of(access.action);
        if (!records) return;
        const u32 lane = __builtin_ctz(access.mask), kept = kKept[u32(access.action)];
        const Record begun{u32(operation.block) + 1, kInFlight,
                           1024 * number_of(warp, access.in) + operation.warp->thread(begun_by)};
        records += (cell_offset(access.region, access.base) >> shadow->shift) * kept;
        std::replace(records, records + (access.size >> shadow->shift) * kept, begun,
                     order_.now(warp, access.in, lane));
    }

  private:
    void track_all_reads() {
        for (u32 number = 0; number < request_.region_count; ++number)
            request_.regions[number].tracks_reads |= request_.regions[number].space <= Space::input;
    }

    INLINE SharedShadow& shared_shadow(const Access& access) {
        auto& regions = shared_[access.owner.slot];
        const u32 from_last = request_.region_count - 1 - machine_.number_of(access.region);
        if (from_last >= regions.size()) regions.resize(from_last + 1);
        SharedShadow& state = regions[from_last];
        if (const u32 all_met = order_.of(access.owner).all_met; state.since != all_met) {
            state.since = all_met;
            state.written = state.read = state.logged = 0;
            state.log.clear();
            state.offsets.clear();
        }
        return state;
    }

    INLINE static u64 parts_of(const Access& access) {
        const u32 shift = part_shift(access.region);
        const u64 first = (access.base + access.lowest) >> shift,
                  last = (access.base + access.highest + access.size - 1) >> shift;
        return (u64(2) << last) - (u64(1) << first);
    }

    INLINE void access_shared(Warp& warp, Access& access) {
        SharedShadow& state = shared_shadow(access);
        if (warp.block->cluster->blocks.size() > 1) return record<true>(warp, access, state.shadow, true);
        // An access in flight is counted in the part where it starts, and may reach into the next.
        const u64 parts = parts_of(access), in_flight = state.in_flight | state.in_flight << 1;
        const bool reads = access.action == Action::read;
        if (reads && !(parts & (state.written | in_flight)) && !machine_.starting &&
            part_shift(access.region) >= 4 * bool(in_flight)) {
            log_read(warp, access, state);
            state.logged |= parts;
            if (state.log.size() == kLongestLog) record_log(access.region, state);
            return;
        }
        if (!reads && parts & state.logged) record_log(access.region, state);
        record<true>(warp, access, state.shadow, state.in_flight || parts & state.read);
        (reads ? state.read : state.written) |= machine_.starting ? 0 : parts;
        FOR_LANES(lane, machine_.starting ? access.mask : 0) {
            const u64 part = access.offset(lane) >> part_shift(access.region);
            ++state.flying[part];
            state.in_flight |= u64(1) << part;
        }
    }

    INLINE void log_read(Warp& warp, const Access& access, SharedShadow& state) {
        const Places& places = access.places;
        state.log.push_back({order_.now(warp, access.in, 0), order_.of(warp).met_warp[warp.number], access.mask,
                             access.size, u32(access.base), u32(state.offsets.size()), places.shape});
        if (places.shape == Places::same || places.shape == Places::row) state.log.back().first_offset += access.lowest;
        else state.offsets.insert(state.offsets.end(), places.offsets, places.offsets + 32);
    }

    __attribute__((noinline)) void record_log(const Region& region, SharedShadow& state) {
        for (const LoggedRead& read : state.log) {
            Record* reads = prepare(state.shadow, region, Action::read, read.size, ~u64(0));
            const u32 shift = state.shadow.shift;
            FOR_LANES(lane, read.mask) {
                const u32 step = read.shape == Places::same  ? 0
                                 : read.shape == Places::row ? lane * read.size
                                                             : state.offsets[read.scattered + lane];
                const Record present{read.first_lane.block, read.first_lane.time, read.first_lane.packed + lane};
                Record* kept = reads + 2 * (cell_offset(region, read.first_offset + step) >> shift);
                for (u32 cells = read.size >> shift; cells--; kept += 2) {
                    const bool by_own_warp = kept->thread() / 32 == present.thread() / 32;
                    const bool is_ordered = kept->block != present.block || kept->time < state.since ||
                                            (kept->thread() == present.thread() && kept->time != kInFlight) ||
                                            (by_own_warp && kept->time < read.met_own_warp);
                    kept[!is_ordered] = present;
                }
            }
        }
        state.read |= std::exchange(state.logged, 0);
        state.log.clear();
        state.offsets.clear();
    }

    // Makes the cells narrow enough for an access, and returns the records of its action.
    INLINE Record* prepare(Shadow& shadow, const Region& region, Action action, u32 size, u64 bytes_used) {
        if (size < 1u << shadow.shift || !shadow.records[u32(action)]) reshape(shadow, region, action, size);
        shadow.records[u32(action)]->use(bytes_used);
        return shadow.of(action);
    }

    __attribute__((noinline)) void reshape(Shadow& shadow, const Region& region, Action action, u32 size) {
        const u32 shift = std::min<u32>(__builtin_ctz(size), shadow.shift), halvings = shadow.shift - shift;
        const u64 cells = (region.size / 16 + 2) << (4 - shift);
        for (u32 i = 0; i < 3; ++i) {
            if (shadow.records[i] ? !halvings : i != u32(action)) continue;
            auto finer = std::make_unique<Records>(cells * kKept[i], order_.budget());
            if (const auto& coarse = shadow.records[i]) {
                order_.budget().refund(coarse->charged());
                finer->use(coarse->charged() << halvings);
                for (u64 cell = 0; cell < cells; ++cell)
                    if (const Record* old = coarse->data + (cell >> halvings) * kKept[i]; old->block)
                        std::copy_n(old, kKept[i], finer->data + cell * kKept[i]);
            }
            shadow.records[i] = std::move(finer);
        }
        shadow.shift = shift;
    }

    template <bool shared>
    __attribute__((noinline)) void record(Warp& warp, const Access& access, Shadow& shadow, bool heeds_reads) {
        const u64 pages =
            std::min<u64>(__builtin_popcount(access.mask), 1 + 24 * u64(access.highest - access.lowest) / kHostPage);
        prepare(shadow, access.region, access.action, access.size, pages * kHostPage);
        if (access.action == Action::read) record_lanes<shared, Action::read>(warp, access, shadow, false);
        else if (access.action == Action::write) record_lanes<shared, Action::write>(warp, access, shadow, heeds_reads);
        else record_lanes<shared, Action::atomic>(warp, access, shadow, heeds_reads);
    }

    template <bool shared, Action action>
    INLINE void record_lanes(Warp& warp, const Access& access, const Shadow& shadow, bool heeds_reads) {
        const WarpClocks& clocks = order_.of(warp);
        const Cluster& cluster = *warp.block->cluster;
        Record first_lane = order_.now(warp, access.in, 0);
        if (machine_.starting) first_lane.time = kInFlight;
        Record *const reads = shadow.of(Action::read), *const writes = shadow.of(Action::write),
                      *const atomics = shadow.of(Action::atomic);
        const u32 shift = shadow.shift, cells = access.size >> shift, block = first_lane.block, number = warp.number;
        const u32 all_met = order_.of(*warp.block).all_met, *offsets = access.places.offsets;
        const u64 start = cell_offset(access.region, access.base);
        const bool by_proxy = action == Action::read && access.in.has(Mod::proxy),
                   has_peers = cluster.blocks.size() > 1;
        const bool heeds_atomics = atomics && (action != Action::atomic || saw_narrow_atomic_);
        const bool lanes_differ = clocks.has_own || clocks.last_partial;
        heeds_reads &= reads != nullptr;
        Record ordered{};  // the latest that the vector clocks turned out to cover
        // Lanes that read one place alike add nothing, once two of them are kept.
        const u32 lanes = action == Action::read && !lanes_differ ? without_repeats(access) : access.mask;
        for_lanes(lanes, [&](u32 lane) __attribute__((always_inline)) {
            // The records of shared memory that an earlier block of this slot left are not this one's.
            auto is_unordered = [&](const Record& past) __attribute__((always_inline)) -> bool {
                if (past.block != block) return past.block && (!shared || (has_peers && cluster.holds(past.block - 1)));
                return past.time >= all_met && !clocks.has_met(number, lane, past);
            };
            const Record present{block, first_lane.time, first_lane.packed + lane};
            u64 cell = (start + offsets[lane]) >> shift;
            for (const u64 end = cell + cells; cell < end; ++cell) {
                auto meet = [&](const Record& past, Action past_action) __attribute__((always_inline)) {
                    if (__builtin_expect(!is_unordered(past), 1) || (past == ordered && !lanes_differ)) return;
                    if (examine(warp, access, lane, shadow, cell, past, past_action)) ordered = past;
                };
                if (writes) meet(writes[cell], Action::write);
                if (by_proxy && writes && order_.lacks_proxy_fence(access, writes[cell]))
                    conflicts_.add(warp, access.in, lane, action, access.address(lane), writes[cell], Action::write,
                                   Gap::proxy_fence);
                for (u32 i = 0; heeds_reads && i < 2; ++i) meet(reads[2 * cell + i], Action::read);
                for (u32 i = 0; heeds_atomics && i < 2; ++i) meet(atomics[2 * cell + i], Action::atomic);
                Record* kept =
                    action == Action::write ? writes + cell : (action == Action::read ? reads : atomics) + 2 * cell;
                if (action != Action::write && is_unordered(*kept)) {
                    kept[1] = present;
                    if (action == Action::atomic && access.in.has(Mod::strong))
                        (shared ? machine_.outcome.shared_atomics_met : machine_.outcome.atomics_met) = true;
                    // This keeps it a branch, so that the next lane need not wait to learn where the store goes.
                    asm volatile("");
                } else {
                    kept[0] = present;
                }
            }
        });
    }

    INLINE static u32 without_repeats(const Access& access) {
        if (access.mask != kAllLanes || access.places.shape == Places::row) return access.mask;
        u32 steps[32];
        steps[0] = 1;
        for (u64 lane = 1; lane < 32; ++lane)
            steps[lane] = access.places.offsets[lane] ^ access.places.offsets[lane - 1];
        const u32 repeats = lanes_equal(steps, 0);
        return ~(repeats & repeats << 1);
    }

    // Looks at two accesses that no barrier orders, and returns true if something else does.
    __attribute__((noinline)) bool examine(Warp& warp, const Access& access, u32 lane, const Shadow& shadow, u64 cell,
                                           const Record& past, Action past_action) {
        Cell records{};
        for (u32 i = 0; i < 3; ++i)
            records[i] = shadow.records[i] ? shadow.records[i]->data + kKept[i] * cell : nullptr;
        const std::optional<Gap> gap = gap_between(warp, access, lane, records, past);
        if (!gap) return true;
        if (past_action == Action::atomic && access.action == Action::atomic && gap != Gap::scope) return false;
        if (gap == Gap::wait && past_action == Action::read && access.in.has(Mod::stale))
            conflicts_.spoilt_blocks.insert(access.owner.number);
        const u64 address = access.region.address / 16 * 16 + (cell << shadow.shift);
        conflicts_.add(warp, access.in, lane, access.action, address, past, past_action, *gap);
        return false;
    }

    std::optional<Gap> gap_between(Warp& warp, const Access& access, u32 lane, const Cell& cell, const Record& past) {
        const WarpClocks& clocks = order_.of(warp);
        if (past.time == kInFlight) return Gap::wait;
        if (clocks.knows(lane, kAcquired, past)) return {};
        const Instruction &earlier = request_.code[past.instruction()], &later = access.in;
        const bool apart = past.block != warp.block->number + 1,
                   both_strong = earlier.has(Mod::strong) && later.has(Mod::strong);
        const bool seen = clocks.knows(lane, kSeen, past), locking = clocks.locking >> lane & 1;
        const bool reads_plainly = access.action == Action::read && !later.has(Mod::strong);
        if (seen && !locking && !reads_plainly) return {};
        if (!seen && both_strong && apart && (earlier.has(Mod::cta) || later.has(Mod::cta))) return Gap::scope;
        if (both_strong && later.has(Mod::listens)) return Gap::none;
        if (earlier.has(Mod::strong) && is_flag(warp, lane, cell, !both_strong)) return Gap::none;
        if (seen) return reads_plainly ? Gap::readers_fence : Gap::locks_fence;
        if (clocks.knows(lane, kAtAnyScope, past)) return Gap::scope;
        const bool has_listened = apart ? order_.of(*warp.block).listened : clocks.listened >> lane & 1;
        return has_listened ? Gap::writers_fence : Gap::everything;
    }

    // A flag is a place that some thread waits for. With `by_this_thread`, that wait must come before this access.
    bool is_flag(const Warp& warp, u32 lane, const Cell& cell, bool by_this_thread) {
        const WarpClocks& clocks = order_.of(warp);
        for (Action action : {Action::read, Action::atomic}) {
            const Record* records = cell[u32(action)];
            for (u32 i = 0; records && i < 2; ++i) {
                const Record& past = records[i];
                if (!past.block || !request_.code[past.instruction()].has(Mod::listens)) continue;
                const bool has_met = past.block == warp.block->number + 1 && clocks.has_met(warp.number, lane, past);
                if (!by_this_thread || has_met || clocks.knows(lane, kSeen, past)) return true;
            }
        }
        return false;
    }

    Machine& machine_;
    const Request& request_;
    HappensBefore& order_;
    Conflicts& conflicts_;
    std::vector<Shadow> global_;                     // by region
    std::vector<std::vector<SharedShadow>> shared_;  // by slot, and by region from the last
    bool saw_narrow_atomic_ = false;                 // one whose scope is its block
};

}  // namespace

std::unique_ptr<Check> race_detector(Machine& machine, HappensBefore& order, Conflicts& conflicts) {
    return std::make_unique<RaceDetector>(machine, order, conflicts);
}
