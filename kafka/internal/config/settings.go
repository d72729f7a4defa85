// Package config resolves a resource's Kafka settings from Knative's ConfigMaps and Secrets.
package config

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"backstop.dev/shared/trust"
)

// Settings is a topic's model.Topic.Settings.
type Settings struct {
	Connection Connection
	// Topic is the Kafka topic that holds the events.
	Topic string
	// External is true for a topic that the user owns, which is neither created nor deleted.
	External bool
	// Partitions, Replicas and Config apply when the topic is created. Zero
	// Replicas means three, or as many as there are brokers.
	Partitions int32
	Replicas   int16
	Config     map[string]string
}

// GetPinnedNames implements backend.Pinner.
func (s Settings) GetPinnedNames() map[string]string {
	if s.External {
		return nil
	}
	return map[string]string{pinnedTopicKey: s.Topic}
}

// SubscriptionSettings is a subscription's model.Subscription.Settings.
type SubscriptionSettings struct {
	// Group is the consumer group that shows the subscription's offsets.
	Group string
}

// GetPinnedNames implements backend.Pinner.
func (s SubscriptionSettings) GetPinnedNames() map[string]string {
	return map[string]string{pinnedGroupKey: s.Group}
}

// Connection holds the addresses and credentials of a cluster.
type Connection struct {
	// Brokers is host:port,host:port. Empty means the backend's default brokers.
	Brokers string
	TLS     bool
	// CA, Certificate and Key are PEM. Without a CA the system's are trusted.
	CA, Certificate, Key string
	// Mechanism is PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, or empty for no SASL.
	Mechanism      string
	User, Password string
}

// String keeps credentials out of logs.
func (c Connection) String() string { return c.Brokers }

// ParseBrokers parses a list of host:port.
func ParseBrokers(list string) ([]string, error) {
	var brokers []string
	for address := range strings.SplitSeq(list, ",") {
		// The Java client allows a listener's name in front, and ignores it.
		if _, rest, found := strings.Cut(address, "://"); found {
			address = rest
		}
		address = strings.TrimSpace(address)
		if address == "" {
			continue
		}
		host, port, err := net.SplitHostPort(address)
		if number, portError := strconv.ParseUint(port, 10, 16); err != nil || portError != nil || number == 0 || host == "" {
			return nil, fmt.Errorf("%q is not a host:port", address)
		}
		brokers = append(brokers, address)
	}
	if len(brokers) == 0 {
		return nil, errors.New("no host:port is given")
	}
	return brokers, nil
}

// NewSaramaConfig returns the client configuration for the credentials.
func (c Connection) NewSaramaConfig() (*sarama.Config, error) {
	config := sarama.NewConfig()
	config.ClientID = "backstop"
	if c.TLS {
		tlsConfig, err := trust.NewClientConfig(c.CA, c.Certificate, c.Key)
		if err != nil {
			return nil, fmt.Errorf("ca.crt, user.crt and user.key: %w", err)
		}
		config.Net.TLS.Enable, config.Net.TLS.Config = true, tlsConfig
	}
	sasl := &config.Net.SASL
	switch c.Mechanism {
	case "":
		return config, nil
	case sarama.SASLTypePlaintext:
	case sarama.SASLTypeSCRAMSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	default:
		return nil, fmt.Errorf("the SASL mechanism %q is not supported: expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", c.Mechanism)
	}
	if c.User == "" || c.Password == "" {
		return nil, errors.New("SASL needs both user and password")
	}
	sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, sarama.SASLMechanism(c.Mechanism), c.User, c.Password
	return config, nil
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (s *scramClient) Begin(user, password, authorizationID string) error {
	// Kafka does not apply SASLprep.
	client, err := s.hash.NewClientUnprepped(user, password, authorizationID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}
