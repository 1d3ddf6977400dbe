// Takes a process's calls to CUDA to sim's runtime, which is written in Python. In a Python process that is a function.
// Any other program gets a server beside it, which asks back for the program's memory; attach/native/ has both.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

using Word = std::int64_t;
using GtestFunctions = void (*const*)();

extern "C" {
Word (*gk_hook)(const char* name, const Word* arguments);
Word gk_ask(const char* name, const Word* arguments, GtestFunctions);
}

// gtest ends a test in silence when it catches an exception of this name.
namespace testing {
struct AssertionException : std::runtime_error {
    using runtime_error::runtime_error;
};
}  // namespace testing

namespace {

// server.py and remote.py have these too.
constexpr int kWords = 12, kPastTheBudget = 77;
constexpr Word kNotInitialised = 3, kUnloading = 4, kNotPermitted = 800;
constexpr Word kDeviceStart = Word(0x20) << 40, kDeviceEnd = Word(0x50) << 40;
enum Verdict : Word { kNone, kFailure, kSkip = 3 };  // as gtest numbers them
enum Request : Word { kRead, kWrite, kText, kCall, kShare, kUnshare, kKeep, kEntryPoint };

struct Call {
    char name[96];
    Word words[kWords];
};
struct Answer {
    Word value, verdict, length;
};
struct Configuration {
    Word words[6];
};

// Static objects may call CUDA at any time, so none of these is ever destroyed.
auto& mutex = *new std::recursive_mutex;
auto& registrations = *new std::vector<Call>;  // they wait, so that a program which calls nothing else starts nothing
int calls = -1, requests = -1, shared_memory = -1, exit_status;
pid_t owner;
bool has_ended;
const void* current_test;
thread_local bool is_answering;
thread_local Configuration configurations[16];
thread_local int configured;

[[noreturn]] void give_up(const char* why) {
    std::fprintf(stderr, "goldenkit exec: %s\n", why);
    _exit(2);
}

bool transfer(int socket, const void* data, Word size, bool sends) {
    for (char* next = static_cast<char*>(const_cast<void*>(data)); size;) {
        const Word done = sends ? send(socket, next, size, MSG_NOSIGNAL) : recv(socket, next, size, 0);
        // On a card too, a copy with a wild host address crashes the program.
        if (done < 0 && errno == EFAULT) std::signal(SIGSEGV, SIG_DFL), kill(getpid(), SIGSEGV), std::abort();
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        next += done, size -= done;
    }
    return true;
}

Word encode_tensor_map(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l) {
    const Word words[] = {a, b, c, d, e, f, g, h, i, j, k, l};
    return gk_ask("cuTensorMapEncodeTiled", words, nullptr);
}

// It has a thread of its own, as a card's callbacks do.
void answer_requests() {
    is_answering = true;
    for (Word given[5]; transfer(requests, given, sizeof given, false);) {
        char* place = reinterpret_cast<char*>(given[1]);
        Word size = given[2], result = 0;
        const Word request = given[0];
        if (request == kKeep) place = new char[size], result = Word(place);
        if (request == kWrite || request == kKeep) transfer(requests, place, size, false);
        if (request == kText) result = size = std::strlen(place);
        if (request == kCall) reinterpret_cast<void (*)(Word, Word, Word)>(place)(given[2], given[3], given[4]);
        if (request == kUnshare) munmap(place, size);
        if (request == kEntryPoint) result = Word(encode_tensor_map);
        if (request == kShare)
            result = Word(mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED, shared_memory, given[3]));
        transfer(requests, &result, sizeof result, true);
        if (request == kRead || request == kText) transfer(requests, place, size, true);
    }
}

Call call_of(std::string_view name, const Word* words) {
    Call call = {};
    name.copy(call.name, sizeof call.name - 1);
    std::copy_n(words, kWords, call.words);
    return call;
}

Answer ask_the_server(const Call& call, std::string& text) {
    Answer answer;
    std::fflush(stdout);  // a kernel may print
    if (!transfer(calls, &call, sizeof call, true) || !transfer(calls, &answer, sizeof answer, false))
        give_up("the simulator's process has ended");
    text.resize(answer.length);
    transfer(calls, text.data(), answer.length, false);
    return answer;
}

void tell_the_server(const char* name, Word first, Word second = 0) {
    const Word words[kWords] = {first, second};
    std::string text;
    ask_the_server(call_of(name, words), text);
}

void on_segmentation_fault(int, siginfo_t* information, void*) {
    const Word address = Word(information->si_addr);
    if (kDeviceStart <= address && address < kDeviceEnd && !is_answering && owner == getpid()) {
        std::lock_guard lock(mutex);
        tell_the_server("crashed", SIGSEGV, address);
    }
}

void start_the_server() {
    int first[2], second[2];
    const char* python = std::getenv("GOLDENKIT_SERVER");
    shared_memory = memfd_create("goldenkit", MFD_CLOEXEC);
    if (!python || shared_memory < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, first) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, second))
        give_up("a program that was built for sim runs only under this command");
    const int given[] = {dup(first[1]), dup(second[1]), dup(shared_memory)};
    std::vector<std::string> words = {python, "-P", "-m", "goldenkit.attach.native.server"};
    for (int each : {given[0], given[1], given[2], int(getpid())}) words.push_back(std::to_string(each));
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    pid_t child;
    if (posix_spawn(&child, python, nullptr, nullptr, arguments.data(), environ)) give_up("Python cannot be started");
    for (int each : {given[0], given[1], given[2], first[1], second[1]}) close(each);
    waitpid(child, nullptr, 0);  // it forks at once, so that the program has no child that it does not know
    calls = first[0], requests = second[0], owner = getpid();
    std::thread(answer_requests).detach();
    on_exit([](int status, void*) { exit_status = status; }, nullptr);
    struct sigaction ours = {}, theirs;
    ours.sa_sigaction = on_segmentation_fault, ours.sa_flags = SA_SIGINFO | SA_RESETHAND;
    if (!sigaction(SIGSEGV, nullptr, &theirs) && theirs.sa_handler == SIG_DFL) sigaction(SIGSEGV, &ours, nullptr);
}

// It runs after the program's own static objects are gone.
__attribute__((destructor)) void end() {
    if (owner != getpid() || is_answering) return;
    std::lock_guard lock(mutex);
    tell_the_server("gk_ended", exit_status);
    has_ended = true;
}

template <class Function> Function* of_python(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

bool is_python() {
    static const auto is_initialised = of_python<int()>("Py_IsInitialized");
    static const bool answer = is_initialised && is_initialised();
    return answer;
}

// No lock is held across the hook, which waits for Python's own.
Word ask_python(const char* name, const Word* words) {
    if (!of_python<int()>("Py_IsInitialized")()) return kUnloading;
    if (!gk_hook) {
        const int state = of_python<int()>("PyGILState_Ensure")();
        of_python<int(const char*)>("PyRun_SimpleString")(
            "__import__('importlib').import_module('goldenkit.attach.native.in_process').install()");
        of_python<void(int)>("PyGILState_Release")(state);
        if (!gk_hook) give_up("this Python needs goldenkit too");
    }
    std::vector<Call> waiting;
    {
        std::lock_guard lock(mutex);
        waiting.swap(registrations);
    }
    for (const Call& each : waiting) gk_hook(each.name, each.words);
    return gk_hook(name, words);
}

// Returns gtest's TestInfo, which starts with the names of its suite and of its test.
const std::string* running_test(GtestFunctions gtest) {
    if (!gtest || !gtest[0] || !gtest[1] || !gtest[2]) return nullptr;
    return reinterpret_cast<const std::string* (*)(void*)>(gtest[1])(reinterpret_cast<void* (*)()>(gtest[0])());
}

Word ask_as_a_program(std::string_view name, const Word* words, GtestFunctions gtest) {
    if (is_answering) return kNotPermitted;
    if (owner && owner != getpid()) return kNotInitialised;
    std::lock_guard lock(mutex);
    if (has_ended) return kUnloading;
    if (!owner) start_the_server();
    std::string text;
    for (const Call& each : registrations) ask_the_server(each, text);
    registrations.clear();
    const std::string* test = running_test(gtest);
    if (test && test != current_test) tell_the_server("gk_test", Word(test[0].c_str()), Word(test[1].c_str()));
    if (test) current_test = test;
    const Answer answer = ask_the_server(call_of(name, words), text);
    if (answer.verdict == kNone) return answer.value;
    if (!test && answer.verdict == kSkip) std::fflush(nullptr), _exit(kPastTheBudget);
    if (!test) return answer.value;
    reinterpret_cast<void (*)(int, const std::string&)>(gtest[2])(answer.verdict, text);
    if (answer.verdict == kSkip) throw testing::AssertionException(text);
    return 0;  // after an error, many a test would end the whole program
}

}  // namespace

Word gk_ask(const char* called, const Word* words, GtestFunctions gtest) {
    const std::string_view name = called;
    if (name == "__cudaPushCallConfiguration") {
        std::copy_n(words, 6, configurations[configured++ % 16].words);
        return 0;
    }
    if (name == "__cudaPopCallConfiguration") {
        const Word* given = configurations[--configured % 16].words;
        const Word* sources[] = {given, given + 2, given + 4, given + 5};
        for (int i = 0; i < 4; ++i) std::memcpy(reinterpret_cast<void*>(words[i]), sources[i], i < 2 ? 12 : 8);
        return 0;
    }
    // The handle of a file is the address that it was registered with.
    if (name.rfind("__cudaRegister", 0) == 0 || name == "__cudaUnregisterFatBinary") {
        std::lock_guard lock(mutex);
        auto is_its_own = [&](const Call& each) { return each.words[0] == words[0]; };
        if (name != "__cudaUnregisterFatBinary") registrations.push_back(call_of(name, words));
        else
            registrations.erase(std::remove_if(registrations.begin(), registrations.end(), is_its_own),
                                registrations.end());
        return words[0];
    }
    return is_python() ? ask_python(called, words) : ask_as_a_program(name, words, gtest);
}
