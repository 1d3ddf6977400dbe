// Gives each marked read the oldest value that the memory model lets it see, in search of an outcome that is wrong.
// A history is kept for each line of memory that a marked instruction writes. Losing its oldest entries is safe, since
// that only makes reads fresher.
#include <algorithm>

#include "checks/checks.h"

namespace {

constexpr u64 kLine = 16, kLongestHistory = 64, kMostEntries = 1 << 22;

struct Entry {
    Record record;
    u16 bytes;    // of the line, a bit for each
    bool undoes;  // if not, it only keeps later reads by the threads that know of it from going further back
    u8 before[kLine];
};
using History = std::vector<Entry>;

u16 bytes_of(const u8* place, u32 size) { return u16(low_bits(size) << u64(place) % kLine); }

class StaleReads final : public Check {
  public:
    StaleReads(Machine& machine, HappensBefore& order) : machine_(machine), order_(order) {}

    bool hears(AccessKind) const override { return true; }

    void access(Warp& warp, Access& access) override {
        if (access.action != Action::read) {
            if (!machine_.starting) remember(warp, access);
        } else if (access.in.has(Mod::stale) || access.in.has(Mod::strong)) {
            FOR_LANES(lane, access.mask) read_oldest(warp, access, lane);
        }
    }

    void access_completes(Warp& warp, const AsyncOperation&, Access& access, u32) override {
        if (access.action != Action::read) remember(warp, access);
    }

  private:
    // Takes note of what a write or an atomic is about to replace.
    void remember(Warp& warp, const Access& access) {
        const bool is_marked = access.in.has(Mod::stale);
        FOR_LANES(lane, access.mask) {
            u8* place = access.place(lane);
            const u64 line = u64(place) / kLine;
            auto found =
                is_marked && entries_ < kMostEntries ? histories_.try_emplace(line).first : histories_.find(line);
            if (found == histories_.end()) continue;
            if (is_marked && access.action == Action::atomic)
                std::memcpy(place, rolled_back(warp, access, lane, found->second), access.size);
            Entry entry{order_.now(warp, access.in, lane), bytes_of(place, access.size), true, {}};
            // No lane has written yet, so of those that share a place only the first has what it replaces.
            FOR_LANES(other, access.mask & u32(low_bits(lane))) entry.undoes &= access.place(other) != place;
            std::memcpy(entry.before + u64(place) % kLine, place, access.size);
            append(found->second, entry);
        }
    }

    void read_oldest(Warp& warp, Access& access, u32 lane) {
        const u8* place = access.place(lane);
        auto found = histories_.find(u64(place) / kLine);
        if (found == histories_.end()) return;
        if (access.in.has(Mod::stale)) access.redirect(lane, rolled_back(warp, access, lane, found->second));
        // So that a strong read sees the newest value when it is repeated, and a wait for a flag ends.
        if (access.in.has(Mod::strong))
            append(found->second, {order_.now(warp, access.in, lane), bytes_of(place, access.size), false, {}});
    }

    void append(History& history, const Entry& entry) {
        if (history.size() == kLongestHistory || (entries_ >= kMostEntries && !history.empty()))
            history.erase(history.begin());
        else ++entries_;
        history.push_back(entry);
    }

    bool must_see(const Warp& warp, const Access& access, u32 lane, const Record& past) {
        const WarpClocks& clocks = order_.of(warp);
        const Instruction& in = access.in;
        const bool apart = past.block != warp.block->number + 1;
        if (order_.lacks_proxy_fence(access, past)) return false;
        const bool is_foreign = access.is_shared() && !warp.block->cluster->holds(past.block - 1);
        if (apart ? is_foreign : clocks.has_met(warp.number, lane, past)) return true;
        if (clocks.knows(lane, in.has(Mod::strong) ? kSeen : kAcquired, past)) return true;
        // As on a GPU, an acquiring read sees what its own warp wrote. Cooperative groups count on that, in large
        // tiles.
        if (!apart && in.has(Mod::acquire) && past.thread() / 32 == warp.number) return true;
        // Only between blocks, and where a scope leaves the other out, is an atomic no longer atomic.
        if (access.action == Action::atomic)
            return !apart || !(in.has(Mod::cta) || machine_.request.code[past.instruction()].has(Mod::cta));
        return in.has(Mod::listens) && (clocks.fenced >> lane & 1) && order_.was_fenced(past);
    }

    // Undoes, in a copy of the line, every write back to the last one that the lane must see.
    u8* rolled_back(const Warp& warp, const Access& access, u32 lane, const History& history) {
        const u64 offset = u64(access.place(lane)) % kLine;
        std::memcpy(copies_[lane] + offset, access.place(lane), access.size);
        u32 open = bytes_of(access.place(lane), access.size);
        for (auto entry = history.rbegin(); open && entry != history.rend(); ++entry) {
            if (!(open & entry->bytes)) continue;
            if (must_see(warp, access, lane, entry->record)) open &= ~entry->bytes;
            else if (entry->undoes)
                FOR_LANES(byte, open & entry->bytes) copies_[lane][byte] = entry->before[byte];
        }
        return copies_[lane] + offset;
    }

    Machine& machine_;
    HappensBefore& order_;
    std::unordered_map<u64, History> histories_;  // by line
    u64 entries_ = 0;
    alignas(16) u8 copies_[32][kLine];
};

}  // namespace

std::unique_ptr<Check> stale_reads(Machine& machine, HappensBefore& order) {
    return std::make_unique<StaleReads>(machine, order);
}
