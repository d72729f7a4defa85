package topics

import (
	"strings"
	"testing"

	"backstop.dev/kafka/internal/config"
	"backstop.dev/shared/model"
)

func TestLongNamesStayValidAndDistinct(t *testing.T) {
	prefix := strings.Repeat("n", 252)
	a, b := GetNames(model.Ref{Kind: "Broker", Namespace: "ns", Name: prefix + "a"}), GetNames(model.Ref{Kind: "Broker", Namespace: "ns", Name: prefix + "b"})
	if a == b || len(a.Retry) > config.MaxTopicNameLength || len(a.State) > config.MaxTopicNameLength {
		t.Errorf("got %v and %v", a, b)
	}
}
