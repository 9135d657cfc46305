// Compiled without sanitizers, so that they see only the kernels' own memory.
#include "fibers.h"

#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

Index threadIdx, blockIdx;

// Null unless TSan is linked.
extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

namespace emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr unsigned kWithoutOrdering = 1;
constexpr Site kEnd{"the kernel's end", 0};

struct Fiber {
  void* resume[5];
  ucontext_t start;
  bool has_started;
  void* tsan;
  Site site;
  // A fiber is at most one meeting ahead of another, so two of everything are enough.
  unsigned n_exchanges, n_warp_barriers, n_block_barriers;
  uint64_t offered[2];
};

Fiber fibers[kMostThreads], host;
Fiber* current = &host;
uint64_t warp_orders[kMostThreads / kLanes][2], block_orders[2], grid_orders[2];
unsigned n_running, n_blocks_run;
void (*running_kernel)(void*);
void* running_arguments;

void release(uint64_t& order) {
  if (__tsan_release) __tsan_release(&order);
}

void acquire(uint64_t& order) {
  if (__tsan_acquire) __tsan_acquire(&order);
}

[[gnu::noinline]] void jump(Fiber& to) {
  current = &to;
  threadIdx.x = &to == &host ? 0 : static_cast<unsigned>(&to - fibers);
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.tsan, kWithoutOrdering);
  if (to.has_started) __builtin_longjmp(to.resume, 1);
  to.has_started = true;
  setcontext(&to.start);
}

// swapcontext would make a system call each time.
[[gnu::noinline]] void switch_to(Fiber& to) {
  current->has_started = true;
  if (!__builtin_setjmp(current->resume)) jump(to);
}

// Fibers arrive in order. The last of a group of `size` hands over to `then`.
void meet(Site site, unsigned size, Fiber& then) {
  const unsigned own = threadIdx.x;
  current->site = site;
  if (const Site before = own % size ? fibers[own - 1].site : site;
      before.line != site.line || (before.file != site.file && strcmp(before.file, site.file))) {
    fprintf(stderr, "divergence: thread %u is at %s:%d, but thread %u at %s:%d\n", own, site.file,
            site.line, own - 1, before.file, before.line);
    _Exit(1);
  }
  switch_to((own + 1) % size ? fibers[own + 1] : then);
}

Fiber* own_warp() { return fibers + threadIdx.x / kLanes * kLanes; }

bool is_removed(Site site) {
  static const char* const removed = getenv("REMOVE_BARRIER");
  if (!removed) return false;
  char name[4096];
  const int extra = snprintf(name, sizeof name, "%s:%d", site.file, site.line) - strlen(removed);
  return extra >= 0 && !strcmp(name + extra, removed);
}

void serve_blocks() {
  for (;;) {
    acquire(grid_orders[n_blocks_run % 2]);
    running_kernel(running_arguments);
    release(grid_orders[(n_blocks_run + 1) % 2]);
    meet(kEnd, n_running, host);
  }
}

void create(Fiber& fiber) {
  getcontext(&fiber.start);
  fiber.start.uc_stack = {malloc(kStackBytes), 0, kStackBytes};
  makecontext(&fiber.start, serve_blocks, 0);
  if (__tsan_create_fiber)
    host.tsan = __tsan_get_current_fiber(), fiber.tsan = __tsan_create_fiber(0);
}

// Which of the two slots holds every lane's value.
unsigned exchange(Site site, uint64_t value) {
  const unsigned slot = current->n_exchanges++ % 2;
  current->offered[slot] = value;
  meet(site, kLanes, *own_warp());
  return slot;
}

}  // namespace

void run_blocks(unsigned n_blocks, unsigned n_threads, void (*kernel)(void*), void* arguments) {
  if (n_threads > kMostThreads || n_threads % kLanes) abort();
  for (unsigned thread = 0; thread < n_threads; ++thread) {
    if (!fibers[thread].start.uc_stack.ss_sp) create(fibers[thread]);
  }
  n_running = n_threads, running_kernel = kernel, running_arguments = arguments;
  for (unsigned block = 0; block < n_blocks; ++block) {
    // The two builds take the blocks in opposite orders, so a kernel can't depend on either.
    blockIdx.x = __tsan_acquire ? n_blocks - 1 - block : block;
    release(grid_orders[n_blocks_run % 2]);
    switch_to(fibers[0]);
    acquire(grid_orders[++n_blocks_run % 2]);
  }
}

void block_barrier(Site site) {
  if (is_removed(site)) return;
  uint64_t& order = block_orders[current->n_block_barriers++ % 2];
  release(order);
  meet(site, n_running, fibers[0]);
  acquire(order);
}

void warp_barrier(Site site) {
  if (is_removed(site)) return;
  uint64_t& order = warp_orders[threadIdx.x / kLanes][current->n_warp_barriers++ % 2];
  release(order);
  meet(site, kLanes, *own_warp());
  acquire(order);
}

uint64_t shuffle(Site site, uint64_t value, int from) {
  const unsigned slot = exchange(site, value);
  if (from < 0 || from >= static_cast<int>(kLanes)) abort();
  return own_warp()[from].offered[slot];
}

unsigned ballot(Site site, bool vote) {
  const unsigned slot = exchange(site, vote);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) votes |= own_warp()[lane].offered[slot] << lane;
  return votes;
}

}  // namespace emulator
