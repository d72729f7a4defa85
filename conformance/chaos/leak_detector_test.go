package main

import "testing"

func TestLeakDetectorDistinguishesLeakFromWarmUp(t *testing.T) {
	for name, c := range map[string]struct {
		goroutines func(sample int) int
		isStable   bool
	}{
		"warming up": {func(i int) int { return 100 + 20*min(i, 20) }, true},
		"bursts":     {func(i int) int { return 100 + 1000*(i%10/9) }, true},
		"a leak":     {func(i int) int { return 100 + 3*i }, false},
		"no metric":  {func(int) int { return 0 }, false},
	} {
		var d leakDetector
		for i := range 100 {
			d.samples = append(d.samples, map[string]float64{"process_resident_memory_bytes": 80 << 20, "go_memstats_next_gc_bytes": 30 << 20, "go_goroutines": float64(c.goroutines(i))})
		}
		if err := d.checkGrowth(func(string, ...any) {}); (err == nil) != c.isStable {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
