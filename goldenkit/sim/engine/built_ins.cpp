// The functions that CUDA gives a kernel: printf, assert, malloc and free.
#include <cstdio>

#include "rehearsal.h"

namespace {

// In the order of BUILT_INS in linking.py.
enum BuiltIn { kPrint = -1, kAssertFail = -2, kMalloc = -3, kFree = -4, kBadIndex = -5 };

struct Reader {
    Warp& warp;
    const Instruction& in;
    u32 lane;

    template <class T>
    T at(u64 address) {
        return *reinterpret_cast<T*>(locate(warp, in, lane, address, sizeof(T), Action::read));
    }

    template <class T> T next(u64& address) {
        address = (address + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
        return at<T>(address - sizeof(T));
    }

    std::string text(u64 address) {
        if (!address) return "(null)";
        std::string found;
        while (char character = at<char>(address++)) found += character;
        return found;
    }
};

u64 print(Reader reader, const std::string& format, u64 values) {
    u64 printed = 0;
    for (size_t at = 0; at < format.size(); ++at) {
        size_t end = format[at] == '%' ? format.find_first_not_of("#-+ .*0123456789hlz", at + 1) : std::string::npos;
        if (end == std::string::npos) {
            std::putchar(format[at]);
            continue;
        }
        std::string field;
        for (; at <= end; ++at)
            field += format[at] == '*' ? std::to_string(reader.next<s32>(values)) : format.substr(at, 1);
        char kind = format[at = end];
        if (kind == 's') std::printf(field.c_str(), reader.text(reader.next<u64>(values)).c_str());
        else if (std::strchr("aAeEfFgG", kind)) std::printf(field.c_str(), reader.next<double>(values));
        else if (!std::strchr("cdiopuxX", kind)) std::fputs(field.c_str() + (kind == '%'), stdout);
        else if (field.find_first_of("lzp") != std::string::npos) std::printf(field.c_str(), reader.next<u64>(values));
        else std::printf(field.c_str(), reader.next<u32>(values));
        printed += kind != '%';
    }
    std::fflush(stdout);
    return printed;
}

}  // namespace

u64 call_built_in(Warp& warp, const Instruction& in, u32 lane, s64 function, const u64* arguments) {
    Reader reader{warp, in, lane};
    if (function == kPrint) return rehearsing ? 0 : print(reader, reader.text(arguments[0]), arguments[1]);
    if (function == kBadIndex) {
        std::string index = std::to_string(s64(arguments[0])), extent = std::to_string(arguments[1]);
        stop(warp, in, lane, Stop::bad_index, "used index " + index + " of an array of " + extent);
    }
    if (rehearsing) throw Stopped{};
    if (function == kAssertFail) stop(warp, in, lane, Stop::crash, "failed assert(" + reader.text(arguments[0]) + ")");
    if (function == kMalloc) return allocate(arguments[0], u8(warp.block->launch->poison));
    if (!release(arguments[0])) stop(warp, in, lane, Stop::crash, "freed memory that malloc() had not given out");
    return 0;
}
