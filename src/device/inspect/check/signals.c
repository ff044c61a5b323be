/*
 * The checker's signal handlers, which pass on what is not theirs. A card holds on to pages that
 * a raw system call unmaps, where this device would crash; and a program that crashes is owed the
 * notes.
 */
#include "device/inspect/check/check.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

uint32_t replaced_pages;

static struct sigaction before_abort, before_fault;

/* The device touches registered memory only under the node's lock. */
static bool replace_page(const siginfo_t *info)
{
	size_t page_bytes = (size_t)getpagesize();
	uintptr_t address = (uintptr_t)info->si_addr;

	if (info->si_code != SEGV_MAPERR || !visit.site || !check_unmapped(address, NULL))
		return false;
	replaced_pages++;
	return mmap((void *)(address & ~(page_bytes - 1)), page_bytes, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED ||
	       errno == EEXIST;
}

static void take_signal(int number, siginfo_t *info, void *context)
{
	const struct sigaction *before = number == SIGSEGV ? &before_fault : &before_abort;
	int error = errno;

	if (number == SIGSEGV && replace_page(info)) {
		errno = error;
		return;
	}
	/* A handler of the program's may expect faults, as a virtual machine does. */
	if (number == SIGABRT || before->sa_handler == SIG_DFL)
		findings_explain_failure();
	errno = error;
	if (before->sa_handler == SIG_DFL || (before->sa_flags & SA_RESETHAND)) {
		sigaction(number, before, NULL);
		if (info->si_code <= 0) /* a fault comes again by itself */
			raise(number);
	} else if (before->sa_flags & SA_SIGINFO) {
		before->sa_sigaction(number, info, context);
	} else {
		before->sa_handler(number);
	}
}

static void install(int number, struct sigaction *before)
{
	if (sigaction(number, NULL, before) || before->sa_handler == SIG_IGN)
		return;

	struct sigaction ours = {
		.sa_sigaction = take_signal,
		.sa_mask = before->sa_mask,
		.sa_flags = SA_SIGINFO | (before->sa_flags & (SA_ONSTACK | SA_RESTART | SA_NODEFER))
	};

	sigaction(number, &ours, NULL);
}

void signals_configure(void)
{
	install(SIGSEGV, &before_fault);
	install(SIGABRT, &before_abort);
}

void signals_cover_this_thread(void)
{
	sigset_t set;

	if (visit.site)
		return;
	visit.site = &visit;
	sigemptyset(&set);
	sigaddset(&set, SIGSEGV);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}
