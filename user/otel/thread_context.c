#include "otel/thread_context.h"

#include "base/text.h"
#include "elf/arch.h"
#include "elf/tls_symbol.h"

#define VARIABLE "otel_thread_ctx_v1"
#define FILES_PER_JOB 64
#define MAX_MODULES 65536
#define MAX_STATIC_TLS_BYTES (4 << 20) // no program is loaded this low

// What mapped_file.thread_context points to.
struct file_result {
    bool is_read;
    struct tls_symbol symbol;
};

struct job {
    size_t count;
    struct mapped_file *files[FILES_PER_JOB]; // referenced
    struct tls_symbol symbols[FILES_PER_JOB];
};

static void read_files(void *argument)
{
    struct job *job = argument;
    for (size_t i = 0; i < job->count; i++) {
        struct elf_file file;
        if (elf_file__open(&file, job->files[i]->fd) == 0)
            job->symbols[i] = tls_symbol__find(&file, VARIABLE);
        elf_file__close(&file);
    }
}

static void finish_job(void *argument)
{
    struct job *job = argument;
    for (size_t i = 0; i < job->count; i++) {
        *(struct file_result *)job->files[i]->thread_context = (struct file_result){ true, job->symbols[i] };
        mapped_file__unref(job->files[i]);
    }
    free(job);
}

static void submit(struct workers *loaders, struct job *job)
{
    if (!job || workers__submit(loaders, read_files, finish_job, job))
        return;
    for (size_t i = 0; i < job->count; i++) {
        free(job->files[i]->thread_context);
        job->files[i]->thread_context = NULL;
        mapped_file__unref(job->files[i]);
    }
    free(job);
}

static bool uses_musl(const struct mapping *mappings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (mappings[i].kind == MAPPING_FILE && strstr(mappings[i].file->path, "-musl"))
            return true;
    }
    return false;
}

// Reads what the dynamic linker has put into the slots. Returns false if that is nothing yet.
static bool read_slots(const struct memory *memory, uint64_t address, enum tls_access access, uint64_t *module,
                       int64_t *offset)
{
    uint64_t slots[2] = { 0 };
    bool has_two = access == TLS_DYNAMIC || access == TLS_DESCRIPTOR;
    if (!memory__read(memory, address, slots, (1 + has_two) * sizeof(slots[0])) || !slots[0])
        return false;
    if (access == TLS_INITIAL_EXEC) {
        *offset = (int64_t)slots[0];
        return true;
    }
    // A descriptor's argument is an offset if the block is static, and otherwise points to a module and an offset.
    if (access == TLS_DESCRIPTOR && ((int64_t)slots[1] < 0 || slots[1] < MAX_STATIC_TLS_BYTES)) {
        *offset = (int64_t)slots[1];
        return slots[1];
    }
    if (access == TLS_DESCRIPTOR && !memory__read(memory, slots[1], slots, sizeof(slots)))
        return false;
    *module = slots[0];
    *offset = (int64_t)slots[1];
    return *module && *module < MAX_MODULES && slots[1] < UINT32_MAX;
}

static bool locate(const struct target_view *target, const struct mapping *mapping, const struct tls_symbol *symbol,
                   bool is_musl, struct tls_variable *variable)
{
    uint64_t module = 0;
    int64_t offset = 0;
    if (symbol->access != TLS_LOCAL_EXEC &&
        !read_slots(&target->memory, mapping->start - mapping->offset + symbol->slot, symbol->access, &module, &offset))
        return false;
    // An entry of glibc's vector is two words, and the one before the first has the length. musl's starts with that.
    static const struct tls_variable glibc = { .vector_offset = GLIBC_THREAD_VECTOR,
                                               .length_offset = -16,
                                               .entry_bytes = 16 };
    static const struct tls_variable musl = { .vector_offset = MUSL_THREAD_VECTOR, .entry_bytes = 8 };
    *variable = is_musl ? musl : glibc;
    variable->offset = (int64_t)((uint64_t)offset + symbol->offset);
    variable->module = module;
    variable->is_known = true;
    return true;
}

enum thread_context_search thread_context_find(const struct target_view *target, struct workers *loaders,
                                               struct tls_variable *variable)
{
    size_t count;
    const struct mapping *mappings = address_space__mappings(target->space, &count);
    struct job *job = NULL;
    bool is_reading = false, has_symbol = false;
    *variable = (struct tls_variable){ 0 };
    for (size_t i = 0; i < count; i++) {
        struct mapped_file *file = mappings[i].kind == MAPPING_FILE ? mappings[i].file : NULL;
        if (!file || file->fd < 0 || (i && mappings[i - 1].file == file))
            continue;
        if (!file->thread_context && (!job || job->count < FILES_PER_JOB)) {
            job = job ? job : mem_new(struct job);
            file->thread_context = mem_new(struct file_result);
            mapped_file__ref(job->files[job->count++] = file);
        }
        const struct file_result *result = file->thread_context;
        is_reading |= !result || !result->is_read;
        if (result && result->symbol.access && !variable->is_known) {
            has_symbol = true;
            locate(target, &mappings[i], &result->symbol, uses_musl(mappings, count), variable);
        }
    }
    submit(loaders, job);
    return variable->is_known ? SEARCH_DONE : is_reading ? SEARCH_READING : has_symbol ? SEARCH_UNLINKED : SEARCH_DONE;
}
