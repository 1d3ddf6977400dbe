// What outlives a launch: the heap of malloc(), and what Python may still ask about the latest launch.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "core/request.h"

class Heap {
  public:
    ~Heap() {
        for (auto [address, size] : blocks_) std::free(reinterpret_cast<void*>(address));
    }

    bool is_empty() const { return blocks_.empty(); }

    u64 allocate(u64 size, u8 poison, u64 limit) {
        void* memory = size <= limit && bytes_ <= limit - size ? std::malloc(size + 1) : nullptr;
        if (!memory) return 0;
        std::memset(memory, poison, size);
        blocks_[u64(memory)] = size;
        bytes_ += size;
        return u64(memory);
    }

    bool release(u64 address) {
        auto found = blocks_.find(address);
        if (found == blocks_.end()) return !address;
        bytes_ -= found->second;
        blocks_.erase(found);
        std::free(reinterpret_cast<void*>(address));
        return true;
    }

    bool holds(u64 address, u64 size) const {
        auto after = blocks_.upper_bound(address);
        if (after == blocks_.begin()) return false;
        auto [start, bytes] = *--after;
        return address - start < bytes && size <= bytes - (address - start);
    }

  private:
    std::map<u64, u64> blocks_;
    u64 bytes_ = 0;
};

// The pages of global memory that a launch wrote, as they were before it.
class Journal {
  public:
    static constexpr u64 kPageBytes = 4096;

    void save(u8* place, u64 size) { pages_.emplace_back(place, size); }
    void clear() { pages_.clear(); }

    // Takes the launch back. A second call makes it again.
    void swap() {
        for (Page& page : pages_) std::swap_ranges(page.bytes, page.bytes + page.size, page.place);
    }

  private:
    struct Page {
        Page(u8* place, u64 size) : place(place), size(size) { std::memcpy(bytes, place, size); }
        u8* place;
        u64 size;
        u8 bytes[kPageBytes];
    };
    std::deque<Page> pages_;
};

struct Card {
    Heap heap;
    Journal journal;
    std::vector<Conflict> conflicts;
    std::string printed;
};
