// Is loaded into each program under `goldenkit exec`, and stops one that was built for a card. That would find no
// device, and might then skip its tests and pass. Only the names of the program's sections are read.
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

namespace {

bool has_section(int file, const char* wanted) {
    ElfW(Ehdr) head;
    ElfW(Shdr) names, section;
    auto read_section = [&](ElfW(Shdr) & into, unsigned number) {
        return pread(file, &into, sizeof into, head.e_shoff + number * sizeof into) == sizeof into;
    };
    if (pread(file, &head, sizeof head, 0) != sizeof head || !read_section(names, head.e_shstrndx)) return false;
    for (unsigned number = 0; number < head.e_shnum && read_section(section, number); ++number) {
        char name[16] = {};
        if (pread(file, name, sizeof name - 1, names.sh_offset + section.sh_name) > 0 && !strcmp(name, wanted))
            return true;
    }
    return false;
}

__attribute__((constructor)) void refuse_a_build_for_a_card() {
    const int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    const bool is_foreign = has_section(file, ".nv_fatbin") && !has_section(file, ".goldenkit");
    close(file);
    if (!is_foreign) return;
    fprintf(stderr,
            "goldenkit exec: %s was built for a GPU, and sim cannot run it. Delete what was built, and build it again "
            "under this command, as with `goldenkit exec make`. The build must take nvcc from PATH or CUDA_HOME.\n",
            program_invocation_name);
    _exit(2);
}

}  // namespace
