/* A library with thread-local storage, which is built twice: NAME is `left` or `right`. */
#include <pthread.h>
#include <stdlib.h>

static __thread volatile long count[64];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void NAME(void) {
    for (int i = 0; i < 200; i++) {
        pthread_mutex_lock(&lock);
        void *volatile block = malloc(1000);
        for (int j = 0; j < 64; j++) {
            count[j]++;
        }
        free(block);
        pthread_mutex_unlock(&lock);
    }
}

long plug(void) {
    NAME();
    return count[0];
}
