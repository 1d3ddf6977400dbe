// Notes who last wrote and read each place, to find where threads meet with nothing to order them.
#pragma once

#include "machine.h"

void stamp(Warp& warp, const Access& access);
// Gives an access that was in flight the time and the thread of its end.
void restamp(const Access& access, u32 lane, const Stamp& in_flight, const Stamp& ended);
void forget_stamps();

inline Stamp stamp_of(const Warp& warp, const Instruction& in, u32 lane) {
    return {u32(warp.block->number) + 1, warp.block->aware.time, 1024 * number_of(warp, in) + 32 * warp.number + lane};
}
