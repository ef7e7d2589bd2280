/* A library whose allocator can be swapped, and which swaps in its own. It fails the process if that is undone. */
#include <stdlib.h>
#include <unistd.h>

void *(*volatile allocate)(size_t) = malloc;

static void *from_pool(size_t size) {
    static char pool[64];
    return size <= sizeof pool ? pool : NULL;
}

__attribute__((constructor)) static void swap(void) {
    allocate = from_pool;
}

__attribute__((destructor)) static void check(void) {
    if (allocate != from_pool) {
        _exit(9);
    }
}
