// The calls that GCC's -fsanitize=thread puts into code, and the mutex calls that the linker's --wrap sends here.
#include <pthread.h>

#include <cstddef>
#include <cstdint>

#include "tally.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the compiler and the linker choose the names.
#define NOTE_WRITE(address) sharing::note_write(address, __builtin_return_address(0))

#define PLAIN_HOOKS(bytes)                                 \
  void __tsan_read##bytes(void*) { sharing::note_read(); } \
  void __tsan_write##bytes(void* address) { NOTE_WRITE(address); }

#define UPDATE_HOOK(bits, Type, name, builtin)                           \
  Type __tsan_atomic##bits##_##name(volatile Type* at, Type with, int) { \
    NOTE_WRITE(at);                                                      \
    return builtin(at, with, __ATOMIC_SEQ_CST);                          \
  }

// Even one that fails takes the line.
#define COMPARE_HOOK(bits, Type, name)                                                                 \
  bool __tsan_atomic##bits##_##name(volatile Type* at, Type* expected, Type with, int, int) {          \
    NOTE_WRITE(at);                                                                                    \
    return __atomic_compare_exchange_n(at, expected, with, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }

#define ATOMIC_HOOKS(bits, Type)                                        \
  Type __tsan_atomic##bits##_load(const volatile Type* at, int) {       \
    sharing::note_read();                                               \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                       \
  }                                                                     \
  void __tsan_atomic##bits##_store(volatile Type* at, Type with, int) { \
    NOTE_WRITE(at);                                                     \
    __atomic_store_n(at, with, __ATOMIC_SEQ_CST);                       \
  }                                                                     \
  UPDATE_HOOK(bits, Type, exchange, __atomic_exchange_n)                \
  UPDATE_HOOK(bits, Type, fetch_add, __atomic_fetch_add)                \
  UPDATE_HOOK(bits, Type, fetch_sub, __atomic_fetch_sub)                \
  UPDATE_HOOK(bits, Type, fetch_and, __atomic_fetch_and)                \
  UPDATE_HOOK(bits, Type, fetch_or, __atomic_fetch_or)                  \
  COMPARE_HOOK(bits, Type, compare_exchange_strong)                     \
  COMPARE_HOOK(bits, Type, compare_exchange_weak)

extern "C" {

void __tsan_init() {}
PLAIN_HOOKS(1)
PLAIN_HOOKS(2)
PLAIN_HOOKS(4)
PLAIN_HOOKS(8)
PLAIN_HOOKS(16)
void __tsan_read_range(void*, std::size_t) { sharing::note_read(); }
void __tsan_write_range(void* address, std::size_t) { NOTE_WRITE(address); }
void __tsan_vptr_update(void** address, void*) { NOTE_WRITE(static_cast<void*>(address)); }

ATOMIC_HOOKS(8, std::uint8_t)
ATOMIC_HOOKS(16, std::uint16_t)
ATOMIC_HOOKS(32, std::uint32_t)
ATOMIC_HOOKS(64, std::uint64_t)
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}

int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __real_pthread_mutex_trylock(pthread_mutex_t* mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t* mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  const int error = __real_pthread_mutex_lock(mutex);
  NOTE_WRITE(mutex);
  sharing::note_lock(mutex, __builtin_return_address(0));
  return error;
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t* mutex) {
  const int error = __real_pthread_mutex_trylock(mutex);
  NOTE_WRITE(mutex);
  if (error == 0) sharing::note_lock(mutex, __builtin_return_address(0));
  return error;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  NOTE_WRITE(mutex);
  sharing::note_unlock(mutex);
  return __real_pthread_mutex_unlock(mutex);
}
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
