// Notes who last wrote and read each place, to find where threads meet with nothing to order them.
#pragma once

#include "machine.h"

void start_stamping(const Launch& launch);
void stamp(Warp& warp, const Access& access);
void finish_stamping();
// Everything that these lanes, or these warps, have done so far comes before all that they do next.
void lanes_met(Warp& warp, u32 lanes);
void warps_met(Block& block, u32 warps);
