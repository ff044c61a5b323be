# Reads the samples of a benchmark run, for report.awk and plot.awk. Lines, separated by tabs:
#
#   timed    ROW  UNIT  RELATION  TARGET
#   counted  ROW  UNIT  RELATION  TARGET
#   sample   ROW  WHO   VALUE               WHO is "adverb" or a reference; rounds come in order

BEGIN {
	FS = "\t"
}

$1 == "timed" || $1 == "counted" {
	rows[++row_count] = $2
	kind[$2] = $1
	unit[$2] = $3
	relation[$2] = $4
	target[$2] = $5
	if ($2 ~ /^size_/)
		sizes[++size_count] = $2
}

$1 == "sample" {
	if ($3 != "adverb" && !(($2, $3) in rounds))
		references[$2, ++reference_count[$2]] = $3
	samples[$2, $3, ++rounds[$2, $3]] = $4 + 0
}

# Against another build, the target of every row is to be no worse.
$1 == "sample" && $3 == "baseline" && relation[$2] != "1+-" {
	target[$2] = kind[$2] == "timed" ? "1.0" : $4
	sub(/^<$/, "<=", relation[$2])
}

# Sorts values[1..count] in place, and returns their median.
function median(values, count,    i, j, value) {
	for (i = 2; i <= count; i++) {
		value = values[i]
		for (j = i; j > 1 && values[j - 1] > value; j--)
			values[j] = values[j - 1]
		values[j] = value
	}
	return (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
}

function median_of(row, who,    i, values) {
	for (i = 1; i <= rounds[row, who]; i++)
		values[i] = samples[row, who, i]
	return median(values, rounds[row, who])
}

function holds(left, comparison, right) {
	if (comparison == "1+-")
		return left >= 1 - right && left <= 1 + right
	return comparison == "<" ? left < right : comparison == "<=" ? left <= right : left >= right
}

# Chosen once, by its median: the best of each round would be faster than any real peer.
function best_reference(row,    i, best, other) {
	best = references[row, 1]
	for (i = 2; i <= reference_count[row]; i++) {
		other = references[row, i]
		if (holds(median_of(row, other), relation[row], median_of(row, best)))
			best = other
	}
	return best
}
