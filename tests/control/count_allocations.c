/* Preloaded into a process, counts its calls to allocate, to lock and to start a thread. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);

/* Of the calling thread alone: BLAS has others. */
static __thread long calls __attribute__((tls_model("initial-exec")));

long count(void) { return calls; }
void *malloc(size_t n) { return ++calls, __libc_malloc(n); }
void *calloc(size_t n, size_t size) { return ++calls, __libc_calloc(n, size); }
void *realloc(void *old, size_t n) { return ++calls, __libc_realloc(old, n); }
void *aligned_alloc(size_t to, size_t n) { return ++calls, __libc_memalign(to, n); }

int pthread_mutex_lock(void *mutex) {
  static int (*next)(void *);
  if (!next) next = dlsym(RTLD_NEXT, "pthread_mutex_lock");
  return ++calls, next(mutex);
}

int pthread_create(void *thread, void *options, void *start, void *argument) {
  int (*next)(void *, void *, void *, void *) = dlsym(RTLD_NEXT, "pthread_create");
  return ++calls, next(thread, options, start, argument);
}
