package natsjetstream

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/model"
)

func TestNamesShowTheResourceAndNeverCollide(t *testing.T) {
	long := strings.Repeat("n", 252)
	seen := map[string]model.Ref{}
	for _, ref := range []model.Ref{
		{Namespace: "a--b", Name: "c"}, {Namespace: "a", Name: "b--c"}, {Namespace: "a", Name: "b.c"}, {Namespace: "a", Name: "b_c"},
		{Kind: "Broker", Namespace: "a", Name: "b.c"}, {Namespace: long, Name: long + "1"}, {Namespace: long, Name: long + "2"}, {Name: "* >/\n"},
	} {
		name := getEventStreamName(ref)
		if other, taken := seen[name]; taken || (config.Stream{OverrideName: name}).Validate(nil) != nil {
			t.Errorf("%v is named %q, and so is %v", ref, name, other)
		}
		seen[name] = ref
	}
	if name := getEventStreamName(testTopic); !strings.HasPrefix(name, "BACKSTOP_shop_orders_") {
		t.Errorf("named %s", name)
	}
}

func FuzzParseAckSubjectAgreesWithTheClient(f *testing.F) {
	f.Add("$JS.ACK.stream.consumer.2.30.4.1798895300000000000.7")
	f.Add("$JS.ACK._.account.stream.consumer.2.30.4.1798895300000000000.7")
	f.Add("$JS.ACK.domain.account.stream.consumer.2.30.4.1798895300000000000.7.more")
	f.Fuzz(func(t *testing.T, reply string) {
		got, ok := parseAckSubject(reply)
		expected, err := (&nats.Msg{Reply: reply, Sub: &nats.Subscription{}}).Metadata()
		if ok && err == nil && got != (messageMetadata{messageID{expected.Sequence.Stream, expected.Timestamp.UnixNano()}, int(max(expected.NumDelivered, 1)), expected.Sequence.Consumer, expected.NumPending}) {
			t.Errorf("got %+v, expected %+v", got, expected)
		}
		if !ok && strings.HasSuffix(reply, ".consumer.2.30.4.1798895300000000000.7") && err == nil {
			t.Error("refused")
		}
	})
}
