/* Tells the worker why the kernel's process is ending, from inside it, and then lets it end. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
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

/* The last call that failed may be one that the sandbox refused. */
static void report_errno(void) {
  struct { char tag[8]; int64_t code; } note = {"errno", errno};
  if (note.code) (void)!write(channel, &note, sizeof note);
}

static int is_vector_instruction(const unsigned char *code) {
#if defined(__x86_64__)
  return *code == 0xc4 || *code == 0xc5 || *code == 0x62; /* the VEX and EVEX prefixes, which no trap has */
#endif
  (void)code;
  return 0;
}

static void report_instruction(int number, siginfo_t *info, void *context) {
  static const char note[] = "obstacle" "the kernel uses an instruction that this worker's processor lacks";
  if (info->si_code > 0 && is_vector_instruction(info->si_addr)) (void)!write(channel, note, sizeof note - 1);
  (void)context;
  raise(number);
}

static void report_abort(int number, siginfo_t *info, void *context) {
  report_errno();
  (void)info, (void)context;
  raise(number);
}

static void report(int number, siginfo_t *info, void *context) {
  report_errno();
  struct { char tag[8]; uint64_t address; int64_t signal, code, access; } fault = {
      "fault", (uintptr_t)info->si_addr, number, info->si_code, access_of(context)};
  (void)!write(channel, &fault, sizeof fault);
  raise(number); /* SA_RESETHAND has restored the default action */
}

/* If the worker hears nothing, it knows that another process has sent this. */
static void report_if_own(int number, siginfo_t *info, void *context) {
  if (info->si_pid == getpid()) report(number, info, context);
  raise(number);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND};
  sigaction(number, &action, NULL);
}

void kverify_prepare(int descriptor, int trap_faults) {
  channel = descriptor;
  setvbuf(stdout, NULL, _IONBF, 0); /* what was printed before a crash is what the author wants to read */
  if (!trap_faults) return;
  stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
  sigaltstack(&stack, NULL);
  handle(SIGSEGV, report);
  handle(SIGBUS, report);
  handle(SIGABRT, report_abort);
  handle(SIGILL, report_instruction);
  const int ending[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT};
  for (size_t at = 0; at < sizeof ending / sizeof *ending; at++) handle(ending[at], report_if_own);
  atexit(report_errno);
}
