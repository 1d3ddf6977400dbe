// Linked into each launcher's library. It hands CUDA's calls to Python, and survives whatever ends the host code.
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include <unistd.h>

using Word = std::int64_t;
using Hook = Word (*)(const char* name, const Word* arguments);

namespace {

// bridge.py has these too.
constexpr Word kAbandon = INT64_MIN, kCallTheRealOne = -1, kInitializationError = 3, kUnknownError = 999;
constexpr int kCrashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

thread_local sigjmp_buf* way_out;
thread_local bool in_python;

// A child that the host code has forked is a process of its own, in which CUDA does not work.
pid_t caller;
bool is_forked() { return caller && getpid() != caller; }

// A static constructor may call CUDA before the library has been told anything, so the hook comes by the environment.
Word ask(const char* name, const Word* arguments) {
    static const auto hook = reinterpret_cast<Hook>(std::strtoull(std::getenv("GOLDENKIT_HOOK"), nullptr, 10));
    if (is_forked()) return kInitializationError;
    in_python = true;
    Word answer = hook(name, arguments);
    in_python = false;
    if (answer == kAbandon && way_out) siglongjmp(*way_out, 1);
    return answer == kAbandon ? kUnknownError : answer;
}

template <class A, class B = Word> void report(const char* name, A first, B second = 0) {
    Word arguments[12] = {Word(first), Word(second)};
    ask(name, arguments);
}

void on_crash(int number, siginfo_t* information, void*) {
    if (way_out && !in_python) report("crashed", number, information->si_addr);
    std::signal(number, SIG_DFL);
    std::raise(number);
}

}  // namespace

// Every call that is handed on takes only integers, pointers and dim3s, which all travel as whole words.
#define PARAMETERS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l
#define FORWARD(number, name)                                   \
    extern "C" Word forward##number(PARAMETERS) __asm__(name);  \
    extern "C" Word forward##number(PARAMETERS) {               \
        Word arguments[] = {a, b, c, d, e, f, g, h, i, j, k, l};\
        return ask(name, arguments);                            \
    }
#define WRAP(name)                                                                 \
    extern "C" Word __real_##name(PARAMETERS);                                     \
    extern "C" Word __wrap_##name(PARAMETERS) {                                    \
        Word arguments[] = {a, b, c, d, e, f, g, h, i, j, k, l};                   \
        if (Word answer = ask(#name, arguments); answer != kCallTheRealOne) return answer; \
        int status = int(__real_##name(a, b, c, d, e, f, g, h, i, j, k, l));       \
        if (status) report("refused", #name, status);                              \
        return status;                                                             \
    }

#if __has_include("forwarded.h")
#include "forwarded.h"
#endif

extern "C" const char gk_needs_the_runtime_of_goldenkit_exec = 0;

extern "C" void __wrap_exit(int status) {
    report("exited", status);
    std::fflush(nullptr);
    std::_Exit(status);
}

extern "C" void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char*) {
    Word arguments[12] = {Word(condition), Word(file), line};
    ask("failed_assert", arguments);
    std::abort();
}

extern "C" void gk_guarded(void (*function)(void**), void** places) {
    struct sigaction ours = {}, before[NSIG];
    ours.sa_sigaction = on_crash, ours.sa_flags = SA_SIGINFO | SA_NODEFER;
    for (int number : kCrashes) sigaction(number, &ours, &before[number]);
    caller = getpid();
    sigjmp_buf here;
    if (!sigsetjmp(here, 1)) {
        try {
            way_out = &here;
            function(places);
        } catch (const std::exception& thrown) {
            way_out = nullptr;
            report("threw", thrown.what());
        } catch (...) {
            way_out = nullptr;
            report("threw", "something that is no std::exception");
        }
    }
    way_out = nullptr;
    for (int number : kCrashes) sigaction(number, &before[number], nullptr);
    std::fflush(nullptr);
    if (is_forked()) std::_Exit(0);
}
