// Notes the first read of global memory that still holds its poison. The host and other libraries write unseen, and a
// copy of unwritten memory is unwritten too, so the value is all that can tell.
//
// Such a read is no fault, unless its thread then waits for the place to change or steers by an atomic's result: that
// is a flag or a counter which nobody cleared. A poison of all ones or of zeros proves nothing, since programs write
// those.
#include "checks/checks.h"

namespace {

class UnwrittenGlobal final : public Check {
  public:
    explicit UnwrittenGlobal(Machine& machine) : outcome_(machine.outcome) {}

    bool hears(AccessKind kind) const override { return !kind.is_shared && (!kind.writes || kind.is_strong); }

    void access(Warp& warp, Access& access) override {
        const Region& region = access.region;
        if (!region.poison_unit || access.action == Action::write) return;
        if (access.in.has(Mod::listens)) look_for_flag(warp, access);
        if (outcome_.unwritten_read.happened) return;
        const u32 unit = std::min(region.poison_unit, access.size);
        if (unit == 1) look<u8>(warp, access);
        else if (unit == 2) look<u16>(warp, access);
        else look<u32>(warp, access);
    }

    void lanes_wait(Warp& warp, u32 lanes) override {
        auto found = flags_.find(&warp);
        if (found != flags_.end() && lanes >> found->second.thread % 32 & 1)
            stop(warp, found->second, Stop::unwritten, "waits on");
    }

    void block_ends(Block& block) override {
        for (Warp& warp : block.warps)
            if (!flags_.empty()) flags_.erase(&warp);
    }

  private:
    template <class Unit> void look(Warp& warp, const Access& access) {
        const Unit poison = Unit(access.region.poison * 0x10001);
        const u32 count = access.size / sizeof(Unit);
        if (access.places.shape == Places::row) {
            const Unit* units = reinterpret_cast<const Unit*>(access.place(0));
            Unit found = 0;
            for (u32 part = 0; part < count; ++part, units += 32)
                found |= any_lane<Unit>([=](u64 at) { return -Unit(units[at] == poison); });
            if (!found) return;
        }
        FOR_LANES(lane, access.places.shape == Places::same ? access.mask & -access.mask : access.mask) {
            const Unit* units = reinterpret_cast<const Unit*>(access.place(lane));
            for (u32 part = 0; part < count; ++part) {
                if (__builtin_expect(units[part] != poison, 1) ||
                    !is_in_run(access, access.offset(lane) + part * sizeof(Unit), sizeof(Unit)))
                    continue;
                outcome_.unwritten_read =
                    event(warp, access.in, lane, access.address(lane) + part * sizeof(Unit), access.action);
                return;
            }
        }
    }

    // Real data holds a few bytes of poison by chance, so the whole unit around them must be poison.
    static bool is_in_run(const Access& access, u64 offset, u32 size) {
        const Region& region = access.region;
        const u64 first = offset / region.poison_unit * region.poison_unit;
        const u8* bytes = reinterpret_cast<const u8*>(region.address);
        for (u64 at = first; size < region.poison_unit && at < std::min(first + region.poison_unit, region.size); ++at)
            if (bytes[at] != u8(region.poison >> 8 * (at % 2))) return false;
        return true;
    }

    void look_for_flag(Warp& warp, const Access& access) {
        const u32 poison = access.region.poison * 0x10001;
        flags_.erase(&warp);
        FOR_LANES(lane, access.size >= 4 && poison && ~poison ? access.mask : 0) {
            if (*reinterpret_cast<const u32*>(access.place(lane)) != poison) continue;
            const Event read = event(warp, access.in, lane, access.address(lane), access.action);
            if (access.action == Action::atomic && !access.in.has(Mod::exch))
                stop(warp, read, Stop::unwritten, "counts in");
            flags_[&warp] = read;
        }
    }

    Outcome& outcome_;
    std::unordered_map<const Warp*, Event>
        flags_;  // the latest read by which a warp may be waiting, if it found poison
};

}  // namespace

std::unique_ptr<Check> unwritten_global(Machine& machine) { return std::make_unique<UnwrittenGlobal>(machine); }
