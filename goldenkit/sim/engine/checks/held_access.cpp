// Replays a racing pair in the other order: the earlier access waits until the later one has been made.
// That is only a schedule, so whatever comes of it is an outcome that the memory model allows. Where the later access
// cannot come first, the scheduler resumes the earlier one, and its thread is held again at its next such access.
// The block's other warps are held at that instruction and address too: the compiler may have given all of them a load
// whose value only one of them uses.
#include "checks/checks.h"

namespace {

class HeldAccess final : public Check {
  public:
    explicit HeldAccess(Machine& machine)
        : machine_(machine), held_(machine.request.held), awaited_(machine.request.awaited) {}

    bool hears(AccessKind) const override { return true; }

    void access(Warp& warp, Access& access) override {
        if (is_over_) return;
        if (is_own_warp(awaited_, warp) && lanes_at(awaited_, warp, access) >> awaited_.thread % 32 & 1 &&
            !machine_.suspended.empty())
            return finish();
        const u32 own_lane = is_own_warp(held_, warp) ? 1u << held_.thread % 32 : 0;
        const bool is_awaited = is_own_warp(awaited_, warp);
        if (!(lanes_at(held_, warp, access) & (is_awaited ? own_lane : kAllLanes))) return;
        if ((retrying_ ^= 1u << warp.number) >> warp.number & 1)
            throw Suspend{is_awaited ? own_lane : access.mask, awaited_.block};
    }

    void block_ends(Block& block) override {
        if (block.number == awaited_.block) finish();
    }

  private:
    static bool is_own_warp(const Event& event, const Warp& warp) {
        return warp.block->number == event.block && warp.number == event.thread / 32;
    }

    // Returns the lanes that touch the event's address, if this is its instruction and its block.
    static u32 lanes_at(const Event& event, const Warp& warp, const Access& access) {
        u32 lanes = 0;
        if (number_of(warp, access.in) != event.instruction || warp.block->number != event.block) return 0;
        FOR_LANES(lane, access.mask) lanes |= u32(event.address - access.address(lane) < access.size) << lane;
        return lanes;
    }

    void finish() {
        is_over_ = true;
        machine_.resume();
    }

    Machine& machine_;
    const Event held_, awaited_;
    u32 retrying_ = 0;  // the warps that have been held, and may pass once
    bool is_over_ = false;
};

}  // namespace

std::unique_ptr<Check> held_access(Machine& machine) { return std::make_unique<HeldAccess>(machine); }
