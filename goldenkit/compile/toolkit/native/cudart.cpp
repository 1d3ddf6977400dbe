// What the toolkit links in place of NVIDIA's libraries. It passes each call to client.cpp, which only goldenkit names
// to a process. It uses nothing of C++'s library, since a program in C may be linked with it.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

// A real runtime that is loaded beside it must never take these calls.
#pragma GCC visibility push(hidden)
#include "properties.cpp"

extern "C" const char gk_needs_the_runtime_of_goldenkit_exec = 0;
#pragma GCC visibility pop

// These are null unless the program has gtest.
#define OF_GTEST(name, symbol) extern "C" void name() __asm__("_ZN" symbol) __attribute__((weak));
OF_GTEST(gtest_instance, "7testing8UnitTest11GetInstanceEv")
OF_GTEST(gtest_current, "K7testing8UnitTest17current_test_infoEv")
OF_GTEST(gtest_report,
         "7testing8internal30ReportFailureInUnknownLocationENS_14TestPartResult4TypeERKNSt7__cxx1112basic_stringIcSt11"
         "char_traitsIcESaIcEEE")

namespace {

using Word = std::int64_t;
using Ask = Word (*)(const char* name, const Word* arguments, void (*const* gtest)());

Ask find_client() {
    const char* path = std::getenv("GOLDENKIT_RUNTIME");
    if (void* library = path && *path ? dlopen(path, RTLD_NOW | RTLD_NODELETE) : nullptr)
        return reinterpret_cast<Ask>(dlsym(library, "gk_ask"));
    Dl_info own = {};
    dladdr(reinterpret_cast<void*>(find_client), &own);
    std::fprintf(stderr,
                 "%s was built under `goldenkit exec`, and runs only under it, on sim. For a GPU, delete what was "
                 "built and build it again without goldenkit.\n",
                 own.dli_fname);
    _exit(2);
}

Word ask(const char* name, const Word* arguments) {
    static Ask client;
    static void (*const gtest[])() = {gtest_instance, gtest_current, gtest_report};
    if (!client) client = find_client();
    return client(name, arguments, gtest);
}

}  // namespace

// Every call that sim answers takes only integers, pointers and dim3s, which all travel as whole words.
#define PARAMETERS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l
#define FORWARD(number, name)                                                                              \
    extern "C" Word forward##number(PARAMETERS) __asm__(name) __attribute__((weak, visibility("hidden"))); \
    extern "C" Word forward##number(PARAMETERS) {                                                          \
        Word arguments[] = {a, b, c, d, e, f, g, h, i, j, k, l};                                           \
        return ask(name, arguments);                                                                       \
    }
#if __has_include("forwarded.h")
#include "forwarded.h"
#endif
