package load

import (
	"slices"
	"testing"
)

func TestSubscriberParsesIDsOfEveryShape(t *testing.T) {
	type receivedRequest struct {
		route int
		ids   []ID
	}
	receivedRequests := make(chan receivedRequest, 1)
	sub, err := Listen("127.0.0.1:0", nil, func(route int, ids []ID) Response {
		receivedRequests <- receivedRequest{route, slices.Clone(ids)}
		return Response{Status: 429, RetryAfter: "7"}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := sub.Close(); err != nil {
			t.Error(err)
		}
	})
	for _, shape := range []Shape{{Bytes: 1024}, {Bytes: 100_000, Keys: 3}, {Structured: true}, {Bytes: 100, Batch: 5, Keys: 2}} {
		poster, err := NewPoster(Target{URL: sub.URL(12)}, shape)
		if err != nil {
			t.Fatal(err)
		}
		for _, first := range []ID{{MaxEvents - 1, 99}, {0, 0}} {
			status, err := poster.Post(first)
			if _, wait := poster.GetRejection(); err != nil || status != 429 || wait.Seconds() != 7 {
				t.Fatalf("%+v: got %d, Retry-After %v, %v", shape, status, wait, err)
			}
			var expected []ID
			for i := range shape.PerRequest() {
				expected = append(expected, ID{first.Tag, first.N + i})
			}
			if got := <-receivedRequests; got.route != 12 || !slices.Equal(got.ids, expected) {
				t.Errorf("%+v: got %v, expected %v on route 12", shape, got, expected)
			}
		}
		poster.Close()
	}
}
