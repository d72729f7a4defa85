package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"backstop.dev/conformance/serve"
)

// noiseByMetric maps each metric that must not grow during a soak run to the absolute
// growth that counts as noise. The garbage collector's target is twice the live
// heap, so it distinguishes a leak from memory not yet returned to the OS.
var noiseByMetric = map[string]float64{"process_resident_memory_bytes": 16 << 20, "go_memstats_next_gc_bytes": 16 << 20, "go_goroutines": 50}

// leakDetector samples each metric in noiseByMetric, summed over the replicas.
type leakDetector struct {
	mu      sync.Mutex
	samples []map[string]float64
}

func (d *leakDetector) sampleMetrics(ctx context.Context, replicas []*serve.Replica, interval time.Duration) {
	for tick := time.Tick(interval); ctx.Err() == nil; <-tick {
		sample, err := map[string]float64{}, error(nil)
		for _, r := range replicas {
			err = errors.Join(err, scrapeMetrics(ctx, r.Admin, sample))
		}
		if err == nil { // checkGrowth fails if too few scrapes succeed
			d.mu.Lock()
			d.samples = append(d.samples, sample)
			d.mu.Unlock()
		}
	}
}

func scrapeMetrics(ctx context.Context, admin string, sums map[string]float64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+admin+"/metrics", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	for name := range noiseByMetric {
		for _, m := range families[name].GetMetric() {
			sums[name] += m.GetGauge().GetValue()
		}
	}
	return errors.Join(err, response.Body.Close())
}

// checkGrowth compares the median of the last quarter with that of the second. The
// first is warm-up.
func (d *leakDetector) checkGrowth(logf func(string, ...any)) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	quarter := len(d.samples) / 4
	if quarter < 3 {
		return fmt.Errorf("only %d samples of the metrics were taken", len(d.samples))
	}
	for name, noise := range noiseByMetric {
		early, late := computeMedian(d.samples[quarter:2*quarter], name), computeMedian(d.samples[3*quarter:], name)
		logf("%s over all replicas: %.0f early, %.0f late", name, early, late)
		if early == 0 || late > early*1.2+noise {
			err = errors.Join(err, fmt.Errorf("%s went from %.0f to %.0f", name, early, late))
		}
	}
	return err
}

func computeMedian(samples []map[string]float64, name string) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, s[name])
	}
	slices.Sort(values)
	return values[len(values)/2]
}
