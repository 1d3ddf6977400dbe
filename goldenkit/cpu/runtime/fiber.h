// Switching between stacks.
#pragma once
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) && !defined(GK_PORTABLE_FIBERS)
#define GK_NATIVE_FIBERS
#else
#include <ucontext.h>
#endif

namespace goldenkit {

#ifdef GK_NATIVE_FIBERS
// swapcontext makes a system call at each switch, which would dominate a kernel with barriers.
extern "C" void gk_switch_stack(void** save, void* resume);

struct Context {
    void* stack_pointer;

    void prepare(char* stack, size_t size, void (*start)()) {
        void** top = reinterpret_cast<void**>(stack + size);
        top[-1] = nullptr;  // where start's return address would be
        top[-2] = reinterpret_cast<void*>(start);
        stack_pointer = top - 8;  // room for the six saved registers
    }
    void switch_to(Context& other) { gk_switch_stack(&stack_pointer, other.stack_pointer); }
};
#else
struct Context {
    ucontext_t state;

    void prepare(char* stack, size_t size, void (*start)()) {
        getcontext(&state);
        state.uc_stack = {stack, 0, size};
        state.uc_link = nullptr;
        makecontext(&state, start, 0);
    }
    void switch_to(Context& other) { swapcontext(&state, &other.state); }
};
#endif

}  // namespace goldenkit
