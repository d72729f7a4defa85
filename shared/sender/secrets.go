package sender

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// minSecretLength keeps values such as v=1 from being masked throughout a response.
const minSecretLength = 6

func encodeBasicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// extractSecrets returns the parts of a URL that can be credentials.
func extractSecrets(u *url.URL) (secrets []string) {
	if u.User != nil {
		password, ok := u.User.Password()
		if !ok {
			password = u.User.Username()
		}
		secrets = append(secrets, encodeBasicAuth(u.User), password)
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		raw := pair[strings.IndexByte(pair, '=')+1:]
		decoded, _ := url.QueryUnescape(raw)
		secrets = append(secrets, raw, decoded)
	}
	return slices.Compact(secrets)
}

// maskSecrets overwrites secrets in response. Error pages often echo the request, and
// the response is copied into status and dead letters.
func maskSecrets(response []byte, secrets ...string) {
	for _, secret := range secrets {
		if len(secret) < minSecretLength {
			continue
		}
		// Matching on the prefix also finds a secret that the excerpt truncates.
		for rest := response; ; {
			index := bytes.Index(rest, []byte(secret[:minSecretLength]))
			if index < 0 {
				break
			}
			rest = rest[index:]
			n := min(len(rest), len(secret))
			if string(rest[:n]) == secret[:n] {
				copy(rest, strings.Repeat("*", n))
			}
			rest = rest[1:]
		}
	}
}
