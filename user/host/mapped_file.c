#include "host/mapped_file.h"

#include <string.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/map.h"
#include "base/watchdog.h"

#define OPENED_PER_TRIM 1024 // so that short-lived files cannot use up the descriptors between two chunks

struct open_file {
    struct mapped_file file;
    struct file_identity identity;
    unsigned refs;
    bool used;   // referenced since the last trim
    bool listed; // in the cache, where mapped_files__find can return it
};

struct mapped_files {
    ARRAY(struct open_file *) listed;
    struct map by_identity; // by identity_hash. After a collision, one of the two files is just not shared
    size_t opened;          // since the last trim
};

static struct open_file *open_file_of(struct mapped_file *file)
{
    return CONTAINER_OF(file, struct open_file, file);
}

static uint64_t identity_hash(const struct file_identity *identity)
{
    return XXH3_64bits_withSeed(identity, sizeof(*identity), map_multiplier);
}

static void free_file(struct open_file *open)
{
    if (open->file.contents)
        open->file.free_contents(open->file.contents);
    free(open->file.thread_context);
    watchdog_close(&open->file.fd);
    free(open->file.path);
    free(open);
}

struct mapped_files *mapped_files__new(void)
{
    return mem_new(struct mapped_files);
}

void mapped_files__free(struct mapped_files *files)
{
    if (!files)
        return;
    array__each (open, &files->listed)
        free_file(*open);
    array__free(&files->listed);
    map__free(&files->by_identity);
    free(files);
}

void mapped_files__trim(struct mapped_files *files)
{
    size_t kept = 0;
    map__clear(&files->by_identity);
    array__each (entry, &files->listed) {
        struct open_file *open = *entry;
        if (!open->refs && !open->used) {
            free_file(open);
            continue;
        }
        open->used = open->refs > 0;
        files->listed.items[kept++] = open;
        map__put(&files->by_identity, identity_hash(&open->identity), open);
    }
    files->listed.count = kept;
    files->opened = 0;
}

struct mapped_file *mapped_files__find(struct mapped_files *files, struct file_identity identity)
{
    struct open_file *open = map__get(&files->by_identity, identity_hash(&identity));
    if (!open || memcmp(&open->identity, &identity, sizeof(identity)) != 0)
        return NULL;
    mapped_file__ref(&open->file);
    return &open->file;
}

struct mapped_file *mapped_files__add(struct mapped_files *files, struct file_identity identity, const char *path,
                                      int fd)
{
    if (++files->opened == OPENED_PER_TRIM)
        mapped_files__trim(files);
    struct open_file *open = mem_new(struct open_file);
    open->file = (struct mapped_file){ .path = mem_string(path), .fd = fd };
    open->identity = identity;
    mapped_file__ref(&open->file);
    // A file that could not be opened has no reliable identity, so it is not shared.
    open->listed = fd >= 0;
    if (open->listed) {
        array__push(&files->listed, open);
        map__put(&files->by_identity, identity_hash(&identity), open);
    }
    return &open->file;
}

void mapped_file__ref(struct mapped_file *file)
{
    open_file_of(file)->refs++;
    open_file_of(file)->used = true;
}

void mapped_file__unref(struct mapped_file *file)
{
    if (file && --open_file_of(file)->refs == 0 && !open_file_of(file)->listed)
        free_file(open_file_of(file));
}
