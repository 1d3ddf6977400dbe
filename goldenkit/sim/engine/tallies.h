// Counts the lanes that reach each instruction, and watches how large the steps on the way to an index get.
#pragma once

#include "machine.h"

// Call it before the instruction runs.
void tally(Warp& warp, const Instruction& in, u32 reached, u32 active);
