// Marks the bytes that a launch touches, from which Python finds the races between streams.
#include "checks/checks.h"

namespace {

class Footprint final : public Check {
  public:
    bool hears(AccessKind kind) const override { return !kind.is_shared; }

    void access(Warp&, Access& access) override {
        FOR_LANES(lane, access.region.marks ? access.mask : 0) {
            u8* marks = access.region.marks + access.offset(lane);
            for (u32 i = 0; i < access.size; ++i) marks[i] |= 1 << u32(access.action);
        }
    }
};

}  // namespace

std::unique_ptr<Check> footprint() { return std::make_unique<Footprint>(); }
