// Follows the user's file and exports what program.py needs. GK_KERNEL is the kernel's C++ name.
// That may hold the user's macros, so they are in force here, and every name is a reserved one or has our prefix.
#pragma once
#include <goldenkit/call.h>

extern "C" {
__attribute__((__visibility__("hidden"))) extern char __ehdr_start[], _end[];
// Shared arrays are thread-local, and their addresses follow from this one's.
__attribute__((__used__, __aligned__(65536))) thread_local char gk_shared_anchor;

#pragma GCC visibility push(default)
extern const gk_signature_of<decltype(&GK_KERNEL)> gk_signature;
const gk_signature_of<decltype(&GK_KERNEL)> gk_signature{};
void gk_entry(void** gk_arguments) { gk_call(&GK_KERNEL, gk_arguments); }
void gk_addresses(void** gk_found) {
    gk_found[0] = __ehdr_start;
    gk_found[1] = _end;
    gk_found[2] = &gk_shared_anchor;
}
#pragma GCC visibility pop
}
