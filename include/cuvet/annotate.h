/* Tells cuvet what a memory pool hands out, so that each block gets its own bounds, lifetime and initialization.
 *
 * It is for C and C++ host code, and there is no library to link. Without cuvet a call tests one pointer and returns.
 * With CUVET_NO_ANNOTATIONS defined, it is nothing at all. Any thread may call. docs/pools.md has examples.
 *
 * `pool` is any address that tells the pool from others, such as `this`. A block must lie inside memory from CUDA, or
 * inside a block of another pool; other blocks are ignored. */
#ifndef CUVET_ANNOTATE_H
#define CUVET_ANNOTATE_H

#include <stddef.h>

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C as well */

enum cuvet_annotation {
  CUVET_POOL_ALLOCATE = 1,
  CUVET_POOL_FREE = 2,
  CUVET_POOL_RESIZE = 3,
  CUVET_POOL_RESET = 4,
  CUVET_POOL_DESTROY = 5,
  CUVET_SET_NAME = 6,
  CUVET_MARK_INITIALIZED = 7
};

typedef void (*cuvet_annotation_hook)(int annotation, const void* pool, const void* address, size_t size_bytes,
                                      const char* text);

#if defined(__ELF__) && defined(__GNUC__) && !defined(CUVET_NO_ANNOTATIONS)

/* cuvet fills this section in before the module's constructors run. */
static volatile cuvet_annotation_hook cuvet_hook __attribute__((section("cuvet_hooks")));

#define CUVET_ANNOTATION static __inline__ __attribute__((always_inline, unused))
#define CUVET_ANNOTATE(annotation, pool, address, size_bytes, text) \
  if (__builtin_expect(cuvet_hook != NULL, 0)) cuvet_hook(annotation, pool, address, size_bytes, text)

#else

#define CUVET_ANNOTATION static inline
#define CUVET_ANNOTATE(annotation, pool, address, size_bytes, text) \
  (void)(pool), (void)(address), (void)(size_bytes), (void)(text)

#endif

/* The pool has handed out a block. `size_bytes` is what was asked for, without any rounding. */
CUVET_ANNOTATION void cuvet_pool_allocate(const void* pool, const void* block, size_t size_bytes) {
  CUVET_ANNOTATE(CUVET_POOL_ALLOCATE, pool, block, size_bytes, NULL);
}

/* The pool takes the block back. Call this before another thread can be given its memory. */
CUVET_ANNOTATION void cuvet_pool_free(const void* pool, const void* block) {
  CUVET_ANNOTATE(CUVET_POOL_FREE, pool, block, 0, NULL);
}

/* The block has grown or shrunk in place. */
CUVET_ANNOTATION void cuvet_pool_resize(const void* pool, const void* block, size_t size_bytes) {
  CUVET_ANNOTATE(CUVET_POOL_RESIZE, pool, block, size_bytes, NULL);
}

/* The pool takes all of its blocks back. */
CUVET_ANNOTATION void cuvet_pool_reset(const void* pool) { CUVET_ANNOTATE(CUVET_POOL_RESET, pool, NULL, 0, NULL); }

/* The pool is gone, and its memory may be used in any other way. There is no need for this before a cudaFree. */
CUVET_ANNOTATION void cuvet_pool_destroy(const void* pool) { CUVET_ANNOTATE(CUVET_POOL_DESTROY, pool, NULL, 0, NULL); }

/* Gives reports a name for the block or allocation at this address. The name is copied. */
CUVET_ANNOTATION void cuvet_set_name(const void* address, const char* name) {
  CUVET_ANNOTATE(CUVET_SET_NAME, NULL, address, 0, name);
}

/* These bytes hold values, though no call or kernel has written them since their block was handed out. */
CUVET_ANNOTATION void cuvet_mark_initialized(const void* address, size_t size_bytes) {
  CUVET_ANNOTATE(CUVET_MARK_INITIALIZED, NULL, address, size_bytes, NULL);
}

#undef CUVET_ANNOTATION
#undef CUVET_ANNOTATE

/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
