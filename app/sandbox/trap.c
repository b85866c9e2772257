/* Reports a memory fault to the worker, from inside the kernel's process, and then lets the process die of it. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

enum { UNKNOWN, READ, WRITE };

static int channel;
static char signal_stack[1 << 16];

static int64_t access_of(const ucontext_t *context) {
#if defined(__x86_64__)
  const int page_fault = 14, write_bit = 2;
  if (context->uc_mcontext.gregs[REG_TRAPNO] == page_fault)
    return context->uc_mcontext.gregs[REG_ERR] & write_bit ? WRITE : READ;
#endif
  (void)context;
  return UNKNOWN;
}

static void report(int number, siginfo_t *info, void *context) {
  struct { char tag[8]; uint64_t address; int64_t signal, code, access; } fault = {
      "fault", (uintptr_t)info->si_addr, number, info->si_code, access_of(context)};
  (void)!write(channel, &fault, sizeof fault);
  raise(number); /* SA_RESETHAND has restored the default action */
}

void kverify_prepare(int descriptor, int trap_faults) {
  channel = descriptor;
  setvbuf(stdout, NULL, _IONBF, 0); /* what was printed before a crash is what the author wants to read */
  if (!trap_faults) return;
  stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
  sigaltstack(&stack, NULL);
  struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGBUS, &action, NULL);
}
