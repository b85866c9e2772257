/* Stands in for the symbols that no file defines. Each lies in a slot of pages that can't be touched, so a call, a
   read and a write all fault there, and the handler can say which symbol was reached.
   "unresolved.h" gives CHANNEL, SLOT_BYTES, `replies`, `obstacle`, and the symbols from `kverify_slots_start`. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

struct text { const char *bytes; size_t length; };

#include "unresolved.h"

enum { COUNT = sizeof replies / sizeof *replies };

extern char kverify_slots_start[] __attribute__((visibility("hidden")));
static struct sigaction earlier;

static void report(int number, siginfo_t *info, void *context) {
  uintptr_t slot = ((uintptr_t)info->si_addr - (uintptr_t)kverify_slots_start) / SLOT_BYTES;
  if (info->si_code > 0 && slot < COUNT) {
    if (obstacle.length) (void)!write(CHANNEL, obstacle.bytes, obstacle.length);
    (void)!write(CHANNEL, replies[slot].bytes, replies[slot].length);
    _exit(1);
  }
  sigaction(number, &earlier, NULL);
  if (info->si_code <= 0) raise(number); /* a real fault happens again by itself */
  (void)context;
}

__attribute__((constructor(101))) static void protect(void) {
  struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  if (mprotect(kverify_slots_start, (size_t)COUNT * SLOT_BYTES, PROT_NONE) || sigaction(SIGSEGV, &action, &earlier))
    __builtin_trap();
}
