package config

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"backstop.dev/shared/trust"
)

// Connection says how to reach an external server. It holds secrets.
type Connection struct {
	// URL lists servers, with commas. It may hold a user and password, or a token.
	URL string
	// Credentials is the content of a .creds file.
	Credentials string
	// CA, Certificate and Key are PEM. CA replaces the system's roots.
	CA, Certificate, Key string
	// ReconnectWait is the delay between attempts to connect, to which up to
	// ReconnectJitter is added.
	ReconnectWait, ReconnectJitter time.Duration
	// QuickReconnects, if positive, is how many attempts fail before that delay
	// grows fivefold. Attempts never end.
	QuickReconnects int
}

// Override returns topic with the fields that c sets. Without a URL the result is
// zero, which selects the embedded server.
func (c Connection) Override(topic Connection) Connection {
	topic.URL = cmp.Or(c.URL, topic.URL)
	if topic.URL == "" {
		return Connection{}
	}
	topic.Credentials, topic.CA = cmp.Or(c.Credentials, topic.Credentials), cmp.Or(c.CA, topic.CA)
	if c.Certificate != "" {
		topic.Certificate, topic.Key = c.Certificate, c.Key
	}
	return topic
}

var userInfoPattern = regexp.MustCompile(`[^,/]*@`)

// GetServerID returns the URL without credentials.
func (c Connection) GetServerID() string { return userInfoPattern.ReplaceAllString(c.URL, "") }

// Validate checks what can be checked without a server.
func (c Connection) Validate() error {
	_, err := c.GetClientOptions()
	return err
}

// GetClientOptions returns the options of nats.Connect for c.
func (c Connection) GetClientOptions() ([]nats.Option, error) {
	for server := range strings.SplitSeq(c.URL, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		// The parser's own error would repeat a password.
		u, err := url.Parse(server)
		if c.URL != "" && (err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme)) {
			return nil, errors.New("the NATS URL is malformed: expected nats://HOST:PORT, or several with commas")
		}
	}
	options := []nats.Option{nats.CustomReconnectDelay(func(attempts int) time.Duration {
		delay := cmp.Or(c.ReconnectWait, 250*time.Millisecond)
		if c.QuickReconnects > 0 && attempts > c.QuickReconnects {
			delay *= 5
		}
		return delay + rand.N(cmp.Or(c.ReconnectJitter, 100*time.Millisecond))
	})}
	if c.Credentials != "" {
		options = append(options, nats.UserCredentialBytes([]byte(c.Credentials)))
	}
	if c.CA == "" && c.Certificate == "" && c.Key == "" {
		return options, nil
	}
	tlsConfig, err := trust.NewClientConfig(c.CA, c.Certificate, c.Key)
	if err != nil {
		return nil, fmt.Errorf("TLS for NATS: %w", err)
	}
	return append(options, nats.Secure(tlsConfig)), nil
}
