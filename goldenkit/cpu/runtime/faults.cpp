// The runtime's entry point, and every way that a launch ends early.
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <ucontext.h>

#include <cfenv>

#include "state.h"

namespace goldenkit {

volatile bool time_is_up;

namespace {

sigjmp_buf escape;
constexpr int Signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGURG};

void on_signal(int number, siginfo_t* info, void* context) {
    const mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
    uint64_t instruction = machine.gregs[REG_RIP];
#elif defined(__aarch64__)
    uint64_t instruction = machine.pc;
#else
    uint64_t instruction = 0;
#endif
    // Other faults are located by a return address, which lies just after the instruction.
    Access where = access_by_thread(instruction + 1, reinterpret_cast<uint64_t>(info->si_addr));
    // The supervisor repeats SIGURG once time is up. Outside the kernel's own code there is no line to name yet.
    if (number == SIGURG && !where.code) return void(time_is_up = true);
    if (number == SIGURG) stop_for_time(where);
    if (number == SIGFPE) stop(Stop::Crash, where, "divided an integer by zero");
    if (number == SIGSEGV || number == SIGBUS) stop(Stop::Crash, where, "touched an illegal address");
    stop(Stop::Crash, where, "hit an illegal instruction, as when a function ends without returning its value");
}

void flush_subnormals() {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t control;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

// A GPU keeps local arrays in registers, where any cast is aligned.
bool must_be_aligned(uint64_t address) { return thread && address - reinterpret_cast<uint64_t>(thread->stack) >= StackSize; }

// The layouts that -fsanitize=alignment,bounds hands to its handlers.
struct TypeName { uint16_t kind, info; char name[1]; };
struct Check { const char* file; uint32_t line, column; const TypeName* type; };
struct CastCheck { Check from; const TypeName* to; };

}  // namespace

Access access_by_thread(uint64_t caller, uint64_t address, uint64_t size, Action action) {
    bool in_module = launch->module_begin <= caller && caller < launch->module_end;
    return {in_module ? caller - launch->module_begin : 0, address, size, action, block ? block->linear : 0, thread ? thread->linear : 0};
}

void stop(Stop why, Access where, const char* format, ...) {
    launch->stop = why;
    launch->fault = where;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(launch->text, sizeof launch->text, format, arguments);
    va_end(arguments);
    siglongjmp(escape, 1);
}

void stop_for_time(Access where) { stop(Stop::Timeout, where, "was still running when time ran out"); }

GK_EXPORT void gk_launch(Launch* request) {
    static char signal_stack[1 << 17];
    stack_t ours = {signal_stack, 0, sizeof signal_stack}, theirs;
    sigaltstack(&ours, &theirs);
    struct sigaction handler = {}, previous[sizeof Signals / sizeof *Signals];
    handler.sa_sigaction = on_signal;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (const int& number : Signals) sigaction(number, &handler, &previous[&number - Signals]);
    fenv_t environment;
    fegetenv(&environment);

    launch = request;
    time_is_up = false;
    if (!sigsetjmp(escape, 1)) {
        if (launch->flush_subnormals) flush_subnormals();
        watch_memory();
        run_grid();
    }
    forget_threads();
    forget_memory();

    fesetenv(&environment);
    for (const int& number : Signals) sigaction(number, &previous[&number - Signals], nullptr);
    sigaltstack(&theirs, nullptr);
    fflush(stdout);
}

GK_EXPORT void gk_trap(const char* why) { stop(Stop::Crash, access_by_thread(GK_CALLER), "%s", why); }
GK_EXPORT void gk_unsupported(const char* feature) { stop(Stop::Unsupported, access_by_thread(GK_CALLER), "%s", feature); }

GK_EXPORT void gk_limit_threads(long long most) {
    if (most > 0 && launch->block[0] * launch->block[1] * launch->block[2] > most)
        stop(Stop::LaunchBounds, {}, "its __launch_bounds__ allow %lld threads", most);
}

GK_EXPORT void __ubsan_handle_float_cast_overflow(const CastCheck* check, uint64_t) {
    bool is_unsigned_integer = check->to->kind == 0 && !(check->to->info & 1);
    if (is_unsigned_integer) stop(Stop::Unsupported, access_by_thread(GK_CALLER), "a cast of an out-of-range float to %s", check->to->name);
}

#define GK_NO_HEAP(NAME) \
    GK_EXPORT void __wrap_##NAME() { stop(Stop::Unsupported, access_by_thread(GK_CALLER), "malloc or new in a kernel"); }
GK_NO_HEAP(malloc) GK_NO_HEAP(_Znwm) GK_NO_HEAP(_Znam)

GK_EXPORT void __ubsan_handle_type_mismatch_v1(const Check* check, uint64_t address) {
    if (must_be_aligned(address)) stop(Stop::Misaligned, access_by_thread(GK_CALLER, address), "%s", check->type->name);
}

GK_EXPORT void gk_misaligned(size_t address, size_t alignment) {
    if (must_be_aligned(address)) stop(Stop::Misaligned, access_by_thread(GK_CALLER, address), "%zu-byte vector or struct", alignment);
}

GK_EXPORT void __ubsan_handle_out_of_bounds(const Check* check, uint64_t index) {
    if (thread) stop(Stop::BadIndex, access_by_thread(GK_CALLER), "used index %d of an array of type %s", int(index), check->type->name);
}

}  // namespace goldenkit
