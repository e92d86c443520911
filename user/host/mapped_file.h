// A reference-counted cache of the executable files that processes map. A file is opened when it is mapped, so that it
// can still be read after it is deleted or replaced. All processes that map the same file share one entry.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mapped_files;

// The cache's key. Each container sees an image's files on a device of its own, so the key normally has the ctime in
// place of the device. That also makes a file that was rewritten in place a different file. Images such as squashfs
// keep ctime in whole seconds, and reproducible builds give all files the same one. Only for such a ctime is `device`
// set.
struct file_identity {
    uint64_t inode, size, changed_ns, device;
};

struct mapped_file {
    char *path;       // as the first process to map it saw it, without " (deleted)"
    int fd;           // a regular file, or -1 if it was gone before weft could open it
    bool is_deferred; // opening it timed out; a retry may still set `fd`
    // Data parsed from the file, which is freed with it.
    void *contents;
    void (*free_contents)(void *contents);
    void *thread_context; // see otel/thread_context.c
};

struct mapped_files *mapped_files__new(void);
// Every file must have been released.
void mapped_files__free(struct mapped_files *files);

// Returns a new reference to the file, or NULL if it is not in the cache.
struct mapped_file *mapped_files__find(struct mapped_files *files, struct file_identity identity);
// Takes over `fd`, and returns the first reference to the file. Every so often it also trims the cache.
struct mapped_file *mapped_files__add(struct mapped_files *files, struct file_identity identity, const char *path,
                                      int fd);
// Closes the files that have had no reference since the previous trim. Programs that run often thus stay cached.
void mapped_files__trim(struct mapped_files *files);

void mapped_file__ref(struct mapped_file *file);
void mapped_file__unref(struct mapped_file *file);
