// The interface of a check. The machine tells each check what the kernel does, and every access passes through
// `announce` in addresses.cpp on its way. To add one, write a file in checks/ and list it in checks/checks.cpp.
#pragma once

#include <memory>
#include <vector>

#include "core/request.h"

struct Access;
struct AsyncOperation;
struct Block;
struct Machine;
struct Places;

// The kinds of access that a check can ask to hear of.
struct AccessKind {
    bool is_shared, writes, is_strong;

    static constexpr u32 kCount = 8;
    u32 number() const { return is_shared + 2 * writes + 4 * is_strong; }
    static AccessKind numbered(u32 number) { return {bool(number & 1), bool(number & 2), bool(number & 4)}; }
};

// The registers of one wgmma.
struct ProductRegisters {
    const Slot *sums, *factor;
    u32 sum_count, factor_count;
};

class Check {
  public:
    virtual ~Check() = default;

    virtual void block_starts(Block&) {}
    virtual void block_ends(Block&) {}

    // Memory other than a thread's own and the heap. `access` comes before the access, and may redirect it.
    virtual bool hears(AccessKind) const { return false; }
    virtual void access(Warp&, Access&) {}
    virtual void atomic_done(Warp&, const Instruction&, u32 /*mask*/, const Places&, u32 /*size*/, u32 /*changed*/) {}
    // One lane's part of an asynchronous operation is over, and counts as done by that lane of the warp.
    virtual void access_completes(Warp&, const AsyncOperation&, Access&, u32 /*begun_by*/) {}

    // Everything that these lanes, or these warps, have done so far comes before all that they do next.
    virtual void lanes_meet(Warp&, u32 /*lanes*/) {}
    virtual void warps_meet(Block&, u32 /*warps*/) {}
    // A shuffle or a vote.
    virtual void lanes_exchange(Warp&, u32 /*lanes*/) {}
    virtual void fence(Warp&, const Instruction&, u32 /*mask*/) {}
    // An mbarrier or a cluster's barrier, which is known by its address on the host.
    virtual void barrier_resets(const void*) {}
    virtual void barrier_arrives(const void*, Warp&, const Instruction&, u32 /*mask*/) {}
    virtual void barrier_hears_of_copy(const void*, Warp&, u32 /*lane*/) {}
    virtual void barrier_completes(const void*) {}
    virtual void barrier_passes(const void*, Warp&, u32 /*mask*/) {}
    // These lanes go round a loop again after a strong read, and have changed nothing.
    virtual void lanes_wait(Warp&, u32 /*lanes*/) {}

    virtual void product_fenced(Warp&) {}
    virtual void product_starts(Warp&, const Instruction&, const ProductRegisters&) {}
    virtual void product_computed(Warp&, const Instruction&, const ProductRegisters&) {}
    virtual void products_finish(Warp&, u32 /*groups_kept*/) {}

    // It comes before each instruction of a warp for as long as `Warp::watchers` is not 0, which makes that warp slow.
    virtual void instruction(Warp&, const Instruction&, u32 /*reached*/, u32 /*active*/) {}
};

class Checks {
  public:
    template <class Kind> Kind& add(std::unique_ptr<Kind> check) {
        Kind& added = *check;
        for (u32 kind = 0; kind < AccessKind::kCount; ++kind)
            if (check->hears(AccessKind::numbered(kind))) hearing_[kind].push_back(&added);
        all_.push_back(std::move(check));
        return added;
    }

    const std::vector<Check*>& hearing(AccessKind kind) const { return hearing_[kind.number()]; }

    template <class... Parameters, class... Arguments>
    void tell(void (Check::*event)(Parameters...), Arguments&&... arguments) {
        for (auto& check : all_) (*check.*event)(arguments...);
    }

  private:
    std::vector<std::unique_ptr<Check>> all_;
    std::vector<Check*> hearing_[AccessKind::kCount];
};
