package backoff_test

import (
	"fmt"
	"math"
	"time"

	"backstop.dev/shared/backoff"
)

func ExampleSchedule_Wait() {
	exponential := backoff.Schedule{Delay: time.Second, Max: 10 * time.Second}
	linear := backoff.Schedule{Policy: backoff.Linear, Delay: time.Second, Max: 10 * time.Second}
	for _, k := range []int{1, 2, 3, 4, 5, math.MaxInt32} {
		fmt.Println(k, exponential.Wait(k), linear.Wait(k))
	}
	// Output:
	// 1 1s 0s
	// 2 2s 1s
	// 3 4s 2s
	// 4 8s 3s
	// 5 10s 4s
	// 2147483647 10s 10s
}

// A Retry-After may exceed the cap, but not its own limit.
func ExampleSchedule_Next() {
	s := backoff.Schedule{Delay: time.Second, Max: 5 * time.Second, RetryAfterMax: time.Minute}
	for _, header := range []string{"", "1", "30", "3600"} {
		fmt.Println(s.Next(10, backoff.ParseRetryAfter(header, time.Now())))
	}
	// Output:
	// 5s
	// 5s
	// 30s
	// 1m0s
}

func ExampleSchedule_Waits() {
	s := backoff.Schedule{Retries: 100, Delay: time.Second, Max: 10 * time.Second}
	fmt.Println(s.Waits(64))
	// Output: [1s 2s 4s 8s 10s] true
}

func ExampleSchedule_Total() {
	s := backoff.Schedule{Retries: 100, Delay: time.Second, Max: 10 * time.Minute}
	fmt.Println(s.Total(s.Retries))
	// Output: 15h17m3s
}

func ExampleParseDuration() {
	fmt.Println(backoff.ParseDuration("PT0.025S"))
	_, err := backoff.ParseDuration("90s")
	fmt.Println(err)
	// Output:
	// 25ms <nil>
	// "90s" is not an ISO 8601 duration: write PT1M30S
}
