// Replays a racing pair in the other order: the earlier access waits until the later one has been made.
// That is only a schedule, so whatever comes of it is an outcome that the memory model allows. Where the later access
// cannot come first, the scheduler resumes the earlier one, and its thread is held again at its next such access.
#include "checks/checks.h"

namespace {

class HeldAccess final : public Check {
  public:
    explicit HeldAccess(Machine& machine)
        : machine_(machine), held_(machine.request.held), awaited_(machine.request.awaited) {}

    bool hears(AccessKind) const override { return true; }

    void access(Warp& warp, Access& access) override {
        if (is_over_) return;
        if (machine_.suspended.warp) {
            if (matches(awaited_, warp, access)) finish();
        } else if (matches(held_, warp, access) && !std::exchange(is_retrying_, false)) {
            const bool in_one_warp = held_.block == awaited_.block && held_.thread / 32 == awaited_.thread / 32;
            is_retrying_ = true;
            throw Suspend{in_one_warp ? 1u << held_.thread % 32 : access.mask, awaited_.block};
        }
    }

    void block_ends(Block& block) override {
        if (block.number == awaited_.block) finish();
    }

  private:
    static bool matches(const Event& wanted, const Warp& warp, const Access& access) {
        const u32 lane = wanted.thread % 32;
        return number_of(warp, access.in) == wanted.instruction && warp.block->number == wanted.block &&
               warp.number == wanted.thread / 32 && access.mask >> lane & 1 &&
               wanted.address - access.address(lane) < access.size;
    }

    void finish() {
        is_over_ = true;
        machine_.resume();
    }

    Machine& machine_;
    const Event held_, awaited_;
    bool is_retrying_ = false, is_over_ = false;
};

}  // namespace

std::unique_ptr<Check> held_access(Machine& machine) { return std::make_unique<HeldAccess>(machine); }
