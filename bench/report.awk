# Turns the samples of a benchmark run into its tables. It follows samples.awk.

function goal(row) {
	return target[row] == "none" ? "none" : relation[row] " " target[row]
}

function verdict(row, value) {
	if (target[row] == "none")
		return "-"
	return holds(value, relation[row], target[row] + 0) ? "met" : "missed"
}

# The machine's speed drifts between rounds, so each ratio is taken within one.
function print_timed(row,    i, count, ratio, ratios, reference) {
	reference = best_reference(row)
	count = rounds[row, "adverb"]
	for (i = 1; i <= count; i++)
		ratios[i] = samples[row, "adverb", i] / samples[row, reference, i]
	ratio = median(ratios, count)
	printf TIMED, row, unit[row], sprintf("%.3f", median_of(row, "adverb")),
	       sprintf("%.3f", median_of(row, reference)), sprintf("%.3f", ratio),
	       sprintf("%.2f-%.2f", ratios[1], ratios[count]), goal(row),
	       verdict(row, ratio), reference
}

function print_counted(row,    value) {
	value = median_of(row, "adverb")
	printf COUNTED, row, unit[row], value, goal(row), verdict(row, value)
}

function print_rows(wanted, heading,    n, count) {
	for (n = 1; n <= row_count; n++) {
		if (kind[rows[n]] != wanted)
			continue
		if (!count++)
			printf "%s%s", tables++ ? "\n" : "", heading
		if (wanted == "timed")
			print_timed(rows[n])
		else
			print_counted(rows[n])
	}
}

# A dip is a size that is slower than both its neighbours.
function print_dip(    i, before, after, depth, deepest, where) {
	for (i = 2; i < size_count; i++) {
		before = median_of(sizes[i - 1], "adverb")
		after = median_of(sizes[i + 1], "adverb")
		depth = median_of(sizes[i], "adverb") / (before < after ? before : after)
		if (!where || depth < deepest) {
			deepest = depth
			where = sizes[i]
		}
	}
	if (where)
		printf "\nThe deepest dip: %s has %.2f of the rate of its slower neighbour.\n",
		       where, deepest
}

END {
	TIMED = "%-22s %-5s %8s %9s %6s %11s  %-8s %-7s %s\n"
	COUNTED = "%-22s %-17s %8s  %-8s %s\n"
	print_rows("timed", sprintf(TIMED, "ROW", "UNIT", "ADVERB", "REFERENCE", "RATIO", "RANGE",
				    "TARGET", "RESULT", "AGAINST"))
	print_rows("counted", sprintf(COUNTED, "ROW", "UNIT", "ADVERB", "TARGET", "RESULT"))
	print_dip()
}
