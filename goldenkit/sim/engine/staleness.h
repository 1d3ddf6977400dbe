// Gives a read the oldest value that the memory model lets it see, in search of an outcome that is wrong.
#pragma once

#include "machine.h"

// Takes note of what a write or an atomic is about to replace.
void remember(Warp& warp, const Access& access);
// Returns where the bytes are that a lane's read sees.
u8* oldest_visible(Warp& warp, const Access& access, u32 lane);
void forget_history();
