package main

import (
	"fmt"
	"slices"
	"time"
)

const rowFormat = "%-15s %-22s %10s %8s %8s %8s %9s %9s %9s %8s %6s %6s\n"

func listScenarios() {
	for _, s := range scenarios {
		notes := ""
		if s.compareWith != "" {
			notes += "; against " + s.compareWith
		}
		if s.long {
			notes += "; long"
		}
		fmt.Printf("%-15s %s%s\n", s.name, s.description, notes)
	}
}

func printHeader() {
	fmt.Printf(rowFormat, "case", "dispatcher", "per second", "CPU us", "server", "load", "p50 ms", "p99 ms", "late ms", "peak MiB", "dups", "429s")
}

func (r result) getRate() float64 { return float64(r.Count) / r.Elapsed.Seconds() }

func (r result) getMicrosecondsPerItem(d time.Duration) float64 {
	return d.Seconds() * 1e6 / float64(r.Count)
}

func toMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// columns are the values of a row, in order.
var columns = []struct {
	format   string
	getValue func(result) float64
}{
	{"%.0f", result.getRate},
	{"%.1f", func(r result) float64 { return r.getMicrosecondsPerItem(r.CPU) }},
	{"%.1f", func(r result) float64 { return r.getMicrosecondsPerItem(r.ServerCPU) }},
	{"%.1f", func(r result) float64 { return r.getMicrosecondsPerItem(r.LoadCPU) }},
	{"%.2f", func(r result) float64 { return toMilliseconds(r.P50) }},
	{"%.2f", func(r result) float64 { return toMilliseconds(r.P99) }},
	{"%.1f", func(r result) float64 { return toMilliseconds(r.LateP99) }},
	{"%.0f", func(r result) float64 { return float64(r.PeakBytes) / (1 << 20) }},
}

// computeMedian returns the median of n values.
func computeMedian(n int, value func(i int) float64) float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = value(i)
	}
	slices.Sort(values)
	return (values[(n-1)/2] + values[n/2]) / 2
}

func formatValue(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}

// printComparison shows each variant's medians, and the median of the pairs' ratios.
func printComparison(name string, variants []*variant) {
	for _, s := range variants {
		row := []any{name, s.label}
		for _, c := range columns {
			row = append(row, formatValue(c.format, computeMedian(len(s.results), func(i int) float64 { return c.getValue(s.results[i]) })))
		}
		var duplicates, refusals int64
		for _, r := range s.results {
			duplicates, refusals = duplicates+r.Duplicates, refusals+r.Refusals
		}
		fmt.Printf(rowFormat, append(row, fmt.Sprint(duplicates), fmt.Sprint(refusals))...)
		name = ""
	}
	if len(variants) == 1 {
		return
	}
	ratio := func(column int, numerator, denominator *variant) string {
		return formatValue("%.2fx", computeMedian(len(numerator.results), func(i int) float64 {
			if divisor := columns[column].getValue(denominator.results[i]); divisor != 0 {
				return columns[column].getValue(numerator.results[i]) / divisor
			}
			return 0
		}))
	}
	a, b := variants[0], variants[1]
	fmt.Printf(rowFormat, "", "ratio (more is better)", ratio(0, a, b), ratio(1, b, a), "", "", ratio(4, b, a), ratio(5, b, a), "", ratio(7, b, a), "", "")
}
