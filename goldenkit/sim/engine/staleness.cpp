// A history is kept for each line of memory that a marked instruction writes. Losing its oldest entries is safe, since
// that only makes reads fresher.
#include "staleness.h"

#include <algorithm>

#include "ordering.h"
#include "stamps.h"

namespace {

constexpr u64 kLine = 16, kLongestHistory = 64, kMostEntries = 1 << 22;

struct Entry {
    Stamp stamp;
    u16 bytes;   // of the line, a bit for each
    bool undoes;  // if not, it only keeps later reads by the threads that know of it from going further back
    u8 before[kLine];
};

std::unordered_map<u64, std::vector<Entry>> histories;  // by line
u64 entries;
u8 copies[32][kLine];

u16 bytes_of(const u8* place, u32 size) { return u16(low_bits(size) << u64(place) % kLine); }

void append(std::vector<Entry>& history, const Entry& entry) {
    if (history.size() == kLongestHistory || (entries >= kMostEntries && !history.empty()))
        history.erase(history.begin());
    else ++entries;
    history.push_back(entry);
}

bool must_see(const Warp& warp, const Access& access, u32 lane, const Stamp& past) {
    bool apart = past.block != warp.block->number + 1, strong = access.in.has(Mod::strong);
    if (lacks_proxy_fence(access, past)) return false;
    bool is_foreign = access.region.space == Space::shared && !warp.block->cluster->holds(past);
    if (apart ? is_foreign : has_met(warp, lane, past)) return true;
    if (knows(warp, lane, strong ? kSeen : kAcquired, past)) return true;
    // As on a GPU, an acquiring read sees what its own warp wrote. Cooperative groups count on that, in large tiles.
    if (!apart && access.in.has(Mod::acquire) && past.thread() / 32 == warp.number) return true;
    // Only between blocks, and where a scope leaves the other out, is an atomic no longer atomic.
    if (access.action == Action::atomic)
        return !apart || !(access.in.has(Mod::cta) || warp.block->launch->code[past.instruction()].has(Mod::cta));
    return access.in.has(Mod::listens) && (warp.aware.fenced >> lane & 1) && was_fenced(past);
}

// Undoes, in a copy of the line, every write back to the last one that the lane must see.
u8* rolled_back(const Warp& warp, const Access& access, u32 lane, const std::vector<Entry>& history) {
    u64 offset = u64(access.place(lane)) % kLine;
    std::memcpy(copies[lane] + offset, access.place(lane), access.size);
    u32 open = bytes_of(access.place(lane), access.size);
    for (auto entry = history.rbegin(); open && entry != history.rend(); ++entry) {
        if (!(open & entry->bytes)) continue;
        if (must_see(warp, access, lane, entry->stamp)) open &= ~entry->bytes;
        else if (entry->undoes) FOR_LANES(byte, open & entry->bytes) copies[lane][byte] = entry->before[byte];
    }
    return copies[lane] + offset;
}

}  // namespace

void remember(Warp& warp, const Access& access) {
    bool is_marked = access.in.has(Mod::stale);
    FOR_LANES(lane, access.mask) {
        u8* place = access.place(lane);
        u64 line = u64(place) / kLine;
        auto found = is_marked && entries < kMostEntries ? histories.try_emplace(line).first : histories.find(line);
        if (found == histories.end()) continue;
        if (is_marked && access.action == Action::atomic)
            std::memcpy(place, rolled_back(warp, access, lane, found->second), access.size);
        Entry entry{stamp_of(warp, access.in, lane), bytes_of(place, access.size), true, {}};
        // No lane has written yet, so of those that share a place only the first has what it replaces.
        FOR_LANES(other, access.mask & u32(low_bits(lane))) entry.undoes &= access.place(other) != place;
        std::memcpy(entry.before + u64(place) % kLine, place, access.size);
        append(found->second, entry);
    }
}

u8* oldest_visible(Warp& warp, const Access& access, u32 lane) {
    u8* place = access.place(lane);
    bool is_marked = access.in.has(Mod::stale), strong = access.in.has(Mod::strong);
    auto found = is_marked || strong ? histories.find(u64(place) / kLine) : histories.end();
    if (found == histories.end()) return place;
    u8* seen = is_marked ? rolled_back(warp, access, lane, found->second) : place;
    // So that a strong read sees the newest value when it is repeated, and a wait for a flag ends.
    if (strong) append(found->second, {stamp_of(warp, access.in, lane), bytes_of(place, access.size), false, {}});
    return seen;
}

void forget_history() { histories = {}, entries = 0; }
