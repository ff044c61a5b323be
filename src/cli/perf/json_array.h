/* The array of `adverb perf --json` on standard output. It is closed even if a signal ends the run.
 */
#pragma once

/* Print one element between these two. */
void json_element_begin(void);
void json_element_end(void);

/* Prints nothing if there was no element. */
void json_array_close(void);
