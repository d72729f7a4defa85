package kafka_test

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/IBM/sarama"

	"backstop.dev/conformance/rig"
	"backstop.dev/kafka"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backend/backendtest"
	"backstop.dev/shared/model"
)

func TestContract(t *testing.T) {
	t.Parallel()
	k := getSharedKafka(t)
	backendtest.Run(t, backendtest.Harness{
		NewStorage: func(*testing.T) func() backend.Backend {
			return func() backend.Backend { return newBackend(k) }
		},
		HasReplicas: true,
		Configure: func(_ *testing.T, topic *model.Topic) {
			name := newUniqueName()
			topic.Settings = kafka.Settings{Topic: name}
			for _, s := range topic.Subscriptions {
				s.Settings = kafka.SubscriptionSettings{Group: name + "-" + s.Name}
			}
		},
		AppendRecord: func(t *testing.T, _ backend.Backend, topic *model.Topic, headers map[string]string, value []byte) {
			m := &sarama.ProducerMessage{Topic: topic.Settings.(kafka.Settings).Topic, Value: sarama.ByteEncoder(value)}
			for name, text := range headers {
				m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(strings.Replace(name, "ce-", "ce_", 1)), Value: []byte(text)})
			}
			produceMessages(t, k, m)
		},
		IssueCredentials: func(t *testing.T, topic *model.Topic) backendtest.Credentials { return issueCredentials(t, k, topic) },
	})
}

// issueCredentials creates a SCRAM user. Kafka does not list a user's connections, so
// CountConnections counts the sockets to the SASL listener that its first call found.
func issueCredentials(t *testing.T, k *rig.Kafka, topic *model.Topic) backendtest.Credentials {
	user, password := newUniqueName(), newUniqueName()
	requireNoError(t, k.Admin(func(admin sarama.ClusterAdmin) error {
		_, err := admin.UpsertUserScramCredentials([]sarama.AlterUserScramCredentialsUpsert{
			{Name: user, Mechanism: sarama.SCRAM_MECHANISM_SHA_256, Iterations: 4096, Salt: []byte(user), Password: []byte(password)},
		})
		return err
	}))
	settings := topic.Settings.(kafka.Settings)
	settings.Connection = kafka.Connection{Brokers: k.Security.SASL, Mechanism: sarama.SASLTypeSCRAMSHA256, User: user, Password: password}
	topic.Settings = settings
	listPorts := func() []int { return listLocalPorts(int(netip.MustParseAddrPort(k.Security.SASL).Port())) }
	getInitialPorts := sync.OnceValue(listPorts)
	return backendtest.Credentials{
		Revoke: func() {
			requireNoError(t, k.Admin(func(admin sarama.ClusterAdmin) error {
				_, err := admin.DeleteUserScramCredentials([]sarama.AlterUserScramCredentialsDelete{{Name: user, Mechanism: sarama.SCRAM_MECHANISM_SHA_256}})
				return err
			}))
		},
		CountConnections: func() int {
			initialPorts := getInitialPorts()
			return len(slices.DeleteFunc(listPorts(), func(port int) bool { return !slices.Contains(initialPorts, port) }))
		},
	}
}

// listLocalPorts returns the local ports of this process's sockets to remotePort.
func listLocalPorts(remotePort int) (ports []int) {
	for descriptor := range 16384 {
		remote, _ := syscall.Getpeername(descriptor)
		if address, isIPv4 := remote.(*syscall.SockaddrInet4); !isIPv4 || address.Port != remotePort {
			continue
		}
		local, _ := syscall.Getsockname(descriptor)
		if address, isIPv4 := local.(*syscall.SockaddrInet4); isIPv4 {
			ports = append(ports, address.Port)
		}
	}
	return ports
}
