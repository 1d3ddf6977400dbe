// Runs the start of a launch, for its faults alone, and then undoes all that it wrote.
#pragma once

#include "machine.h"

extern bool rehearsing;

// Runs the last block, the first, and then others for as long as that is cheap. It does so twice, with different
// values in what is unset of registers and local memory, and notes the first store that differs.
void rehearse(Launch& launch);
// Each of these may end the rehearsal.
void before_rehearsing_block(const Launch& launch, u64 blocks_started);
void before_rehearsing_write(Warp& warp, const Access& access);
