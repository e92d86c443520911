// A file that some process executes, opened when it was mapped, so that it can be read after it is deleted or
// replaced. All processes that map it share one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mapped_files;

// Each container sees the files of one image on a device of its own, so what tells files apart is the time of the last
// change, which also makes a file that was written anew in place another. But images such as squashfs have that time
// in whole seconds, and set alike for all when they are built reproducibly. Only then does the device count.
struct file_identity {
    uint64_t inode, size, changed_ns, device;
};

struct mapped_file {
    char *path;       // as the first process to map it saw it, without " (deleted)"
    int fd;           // a regular file, or -1 if it was gone before weft could open it
    bool is_deferred; // it has not answered yet, and `fd` may still be set
    // Whatever was learned from the file, freed with it.
    void *contents;
    void (*free_contents)(void *contents);
};

struct mapped_files *mapped_files__new(void);
// Every file must have been released.
void mapped_files__free(struct mapped_files *files);

// Returns the file with one more hold, or NULL if it is not open.
struct mapped_file *mapped_files__find(struct mapped_files *files, struct file_identity identity);
// Takes over `fd`, and returns the file with one hold. Now and then it trims.
struct mapped_file *mapped_files__add(struct mapped_files *files, struct file_identity identity, const char *path,
                                      int fd);
// Closes the files that nobody has held since the trim before. Programs that run often thus stay loaded.
void mapped_files__trim(struct mapped_files *files);

void mapped_file__ref(struct mapped_file *file);
void mapped_file__unref(struct mapped_file *file);
