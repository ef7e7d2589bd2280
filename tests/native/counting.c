/* A library that has a variable on the same page as its imports, and writes to it as the process ends. */
#include <stdlib.h>

static volatile int count = 1;
void *volatile block;

__attribute__((destructor)) static void finish(void) {
    count++;
    block = malloc(count);
}
