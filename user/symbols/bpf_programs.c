#include "symbols/bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"

#define MAX_FUNCTIONS 16384
#define MAX_PROGRAM_FUNCTIONS 256 // the verifier's limit
#define MAX_PROGRAMS_AT_ONCE 4096

struct bpf_function {
    struct span span;
    char *name;
};

static void drop(struct bpf_programs *programs, size_t index)
{
    struct bpf_function *function = &programs->functions.items[index];
    free(function->name);
    memmove(function, function + 1, (--programs->functions.count - index) * sizeof(*function));
}

// weft is not told when a program is unloaded. A function stays listed until another overlaps it or it is evicted as
// the oldest.
static void add(struct bpf_programs *programs, struct bpf_function added)
{
    for (size_t i = programs->functions.count; i-- > 0;) {
        struct span old = programs->functions.items[i].span;
        if (span__has(old, added.span.start) || span__has(added.span, old.start))
            drop(programs, i);
    }
    if (programs->functions.count == MAX_FUNCTIONS)
        drop(programs, 0);
    array__push(&programs->functions, added);
}

static void add_program(struct bpf_programs *programs, uint32_t id)
{
    uint64_t starts[MAX_PROGRAM_FUNCTIONS] = { 0 }, tags[MAX_PROGRAM_FUNCTIONS] = { 0 };
    uint32_t sizes[MAX_PROGRAM_FUNCTIONS] = { 0 };
    struct bpf_func_info types[MAX_PROGRAM_FUNCTIONS] = { 0 };
    struct bpf_prog_info info = {
        .nr_jited_ksyms = MAX_PROGRAM_FUNCTIONS,
        .jited_ksyms = (uintptr_t)starts,
        .nr_jited_func_lens = MAX_PROGRAM_FUNCTIONS,
        .jited_func_lens = (uintptr_t)sizes,
        .nr_prog_tags = MAX_PROGRAM_FUNCTIONS,
        .prog_tags = (uintptr_t)tags,
        .nr_func_info = MAX_PROGRAM_FUNCTIONS,
        .func_info_rec_size = sizeof(types[0]),
        .func_info = (uintptr_t)types,
    };
    uint32_t size = sizeof(info);
    SCOPED_FD fd = bpf_prog_get_fd_by_id(id);
    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) != 0)
        return;

    // The name in `info` is truncated to 15 characters and covers only the main function, so prefer the names in BTF.
    struct btf *btf = info.btf_id ? btf__load_from_kernel_by_id(info.btf_id) : NULL;
    for (size_t i = 0; i < MIN(info.nr_jited_ksyms, MAX_PROGRAM_FUNCTIONS) && starts[i]; i++) {
        const struct btf_type *type = btf && types[i].type_id ? btf__type_by_id(btf, types[i].type_id) : NULL;
        const char *name = type ? btf__name_by_offset(btf, type->name_off) : info.name;
        add(programs, (struct bpf_function){
                          { starts[i], sizes[i] },
                          mem_format("bpf_prog_%016" PRIx64 "%s%s", be64toh(tags[i]), *name ? "_" : "", name) });
    }
    btf__free(btf);
}

bool bpf_programs__update(struct bpf_programs *programs)
{
    size_t count = 0;
    for (uint32_t id; count < MAX_PROGRAMS_AT_ONCE && bpf_prog_get_next_id(programs->last_id, &id) == 0; count++)
        add_program(programs, programs->last_id = id);
    return count;
}

const char *bpf_programs__find(const struct bpf_programs *programs, uint64_t address)
{
    for (size_t i = 0; i < programs->functions.count; i++) {
        const struct bpf_function *function = &programs->functions.items[i];
        if (span__has(function->span, address))
            return function->name;
    }
    return NULL;
}

void bpf_programs__free(struct bpf_programs *programs)
{
    array__each (function, &programs->functions)
        free(function->name);
    array__free(&programs->functions);
}
