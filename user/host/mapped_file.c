#include "host/mapped_file.h"

#include <uthash.h>

#include "base/array.h"
#include "base/watchdog.h"

#define OPENED_PER_TRIM 1024 // so that short-lived files cannot use up the descriptors between two chunks

struct open_file {
    struct mapped_file file;
    struct file_identity identity;
    unsigned refs;
    bool used;   // referenced since the last trim
    bool listed; // in the cache, where mapped_files__find can return it
    UT_hash_handle hh;
};

struct mapped_files {
    struct open_file *by_identity;
    size_t opened; // since the last trim
};

static struct open_file *open_file_of(struct mapped_file *file)
{
    return CONTAINER_OF(file, struct open_file, file);
}

static void free_file(struct open_file *open)
{
    if (open->file.contents)
        open->file.free_contents(open->file.contents);
    watchdog_close(&open->file.fd);
    free(open->file.path);
    free(open);
}

struct mapped_files *mapped_files__new(void)
{
    return mem_new(struct mapped_files);
}

static void close_unused(struct mapped_files *files, bool all)
{
    ARRAY(struct open_file *) kept = { 0 };
    struct open_file *open = files->by_identity;
    HASH_CLEAR(hh, files->by_identity);
    for (struct open_file *next; open; open = next) {
        next = open->hh.next;
        if (all || (!open->refs && !open->used))
            free_file(open);
        else
            array__push(&kept, open);
    }
    array__each (file, &kept) {
        (*file)->used = (*file)->refs > 0;
        HASH_ADD(hh, files->by_identity, identity, sizeof((*file)->identity), *file);
    }
    array__free(&kept);
}

void mapped_files__free(struct mapped_files *files)
{
    if (files)
        close_unused(files, true);
    free(files);
}

void mapped_files__trim(struct mapped_files *files)
{
    close_unused(files, false);
    files->opened = 0;
}

struct mapped_file *mapped_files__find(struct mapped_files *files, struct file_identity identity)
{
    struct open_file *open;
    HASH_FIND(hh, files->by_identity, &identity, sizeof(identity), open);
    if (!open)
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
    if (open->listed)
        HASH_ADD(hh, files->by_identity, identity, sizeof(identity), open);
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
