# Sums a merged coverage profile by module. A line is: block, statements, count.
NR > 1 {
	split($1, path, "/")
	module = path[2] == "cmd" || path[3] == "backoff" ? path[2] "/" path[3] : path[2]
	all[module] += $2
	if ($3 > 0) covered[module] += $2
}
END {
	for (module in all) printf "%-16s %5.1f%% of %d statements\n", module, 100 * covered[module] / all[module], all[module]
}
