/* Reads a process's rank from its launcher's variables, and makes an attempt of those that name the
 * run. */
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/bounds.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/format/names.h"
#include "common/error.h"

#include <adverb/checkpoint.h>

/* An inner launcher comes first, since its processes inherit the variables of an outer one. */
static const struct launcher {
	const char *name, *rank, *ranks;
	/* The same in all ranks. One of the first two must be set, and differs from run to run. */
	const char *run[4];
} launchers[] = {
	{ "torchrun",
	  "RANK",
	  "WORLD_SIZE",
	  { "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "TORCHELASTIC_RESTART_COUNT",
	    "SLURM_RESTART_COUNT" } },
	{ "Open MPI",
	  "OMPI_COMM_WORLD_RANK",
	  "OMPI_COMM_WORLD_SIZE",
	  { "OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE", "SLURM_JOB_ID",
	    "SLURM_RESTART_COUNT" } },
	{ "srun",
	  "SLURM_PROCID",
	  "SLURM_STEP_NUM_TASKS",
	  { "SLURM_JOB_ID", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT" } },
};

/* torchrun's id is "none" unless it makes a random one, or is given one. */
static const char *value_of(const char *variable)
{
	const char *value = getenv(variable);

	return value && strcmp(value, "none") != 0 ? value : "";
}

static int read_number(const char *variable, uint32_t *result)
{
	const char *end;
	uint64_t number;

	if (!number_parse(value_of(variable), &end, &number) || *end || number > RANKS_MAX)
		return fail(-EINVAL, "%s must be a number up to %u, not '%.40s'", variable,
			    RANKS_MAX, value_of(variable));
	*result = (uint32_t)number;
	return 0;
}

static int make_attempt(const struct launcher *launcher, uint64_t *attempt)
{
	/* Each step of one Slurm job is a run of its own, if all ranks are in it. */
	const char *step = launcher == launchers ? value_of("SLURM_STEP_ID") : "";
	char text[1024];

	if (!*value_of(launcher->run[0]) && !*value_of(launcher->run[1]))
		return fail(-EINVAL,
			    "%s does not tell this run from the last, since %s is not set; give an "
			    "attempt",
			    launcher->name, launcher->run[0]);
	snprintf(text, sizeof(text), "%.200s/%.200s/%.200s/%.200s/%.200s",
		 value_of(launcher->run[0]), value_of(launcher->run[1]), value_of(launcher->run[2]),
		 value_of(launcher->run[3]), step);
	*attempt = checksum_of(text, strlen(text)).low % NUMBER_MAX + 1;
	return 0;
}

int adv_checkpoint_ask_launcher(struct adv_checkpoint_options *options)
{
	for (const struct launcher *launcher = launchers;
	     launcher < launchers + ARRAY_SIZE(launchers); launcher++)
		if (*value_of(launcher->rank) && *value_of(launcher->ranks))
			return read_number(launcher->rank, &options->rank) ?: read_number(launcher->ranks, &options->ranks)
				?: (options->attempt ? 0 : make_attempt(launcher, &options->attempt));
	return fail(-ENOENT, "this process was not started by torchrun, Open MPI's mpirun or srun; "
			     "give its rank");
}
