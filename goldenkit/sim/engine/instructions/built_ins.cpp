// The functions that CUDA gives a kernel: printf, assert, malloc and free.
#include <cstdio>

#include "core/machine.h"

namespace {

// In the order of BUILT_INS in linking.py.
enum BuiltIn { kPrint = -1, kAssertFail = -2, kMalloc = -3, kFree = -4, kBadIndex = -5 };

struct Reader {
    Warp& warp;
    const Instruction& in;
    u32 lane;

    template <class T> T at(u64 address) {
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

template <class Value> void append(std::string& printed, const std::string& field, Value value) {
    std::string text(std::max(std::snprintf(nullptr, 0, field.c_str(), value), 0), ' ');
    std::snprintf(text.data(), text.size() + 1, field.c_str(), value);
    printed += text;
}

// As on a GPU, the text is shown when the launch ends, and only so much of it is kept.
u64 print(Reader reader, const std::string& format, u64 values) {
    constexpr size_t kMostPrinted = 8 << 20;
    std::string& printed = reader.warp.machine->card.printed;
    u64 fields = 0;
    for (size_t at = 0; at < format.size() && printed.size() < kMostPrinted; ++at) {
        size_t end = format[at] == '%' ? format.find_first_not_of("#-+ .*0123456789hlz", at + 1) : std::string::npos;
        if (end == std::string::npos) {
            printed += format[at];
            continue;
        }
        std::string field;
        for (; at <= end; ++at)
            field += format[at] == '*' ? std::to_string(reader.next<s32>(values)) : format.substr(at, 1);
        char kind = format[at = end];
        if (kind == 's') append(printed, field, reader.text(reader.next<u64>(values)).c_str());
        else if (std::strchr("aAeEfFgG", kind)) append(printed, field, reader.next<double>(values));
        else if (!std::strchr("cdiopuxX", kind)) printed += field.substr(kind == '%');
        else if (field.find_first_of("lzp") != std::string::npos) append(printed, field, reader.next<u64>(values));
        else append(printed, field, reader.next<u32>(values));
        fields += kind != '%';
    }
    return fields;
}

}  // namespace

u64 call_built_in(Warp& warp, const Instruction& in, u32 lane, s64 function, const u64* arguments) {
    Reader reader{warp, in, lane};
    Machine& machine = *warp.machine;
    if (function == kPrint) return machine.is_rehearsal ? 0 : print(reader, reader.text(arguments[0]), arguments[1]);
    if (function == kBadIndex) {
        std::string index = std::to_string(s64(arguments[0])), extent = std::to_string(arguments[1]);
        stop(warp, in, lane, Stop::bad_index, "used index " + index + " of an array of " + extent);
    }
    if (machine.is_rehearsal) throw Stopped{};
    if (function == kAssertFail) stop(warp, in, lane, Stop::crash, "failed assert(" + reader.text(arguments[0]) + ")");
    machine.outcome.used_heap = true;
    if (function == kMalloc)
        return machine.card.heap.allocate(arguments[0], u8(machine.request.poison), machine.request.heap_limit);
    if (!machine.card.heap.release(arguments[0]))
        stop(warp, in, lane, Stop::crash, "freed memory that malloc() had not given out");
    return 0;
}
