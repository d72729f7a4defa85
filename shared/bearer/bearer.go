// Package bearer checks a shared secret, at ingress and at the admin address.
package bearer

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strings"

	"backstop.dev/shared/event"
	"backstop.dev/shared/ingress"
	"backstop.dev/shared/model"
)

// Token stores only the secret's digest, so that comparison takes constant time and
// printing a Token does not reveal the secret. The zero Token matches nothing.
type Token struct{ digest []byte }

// New returns the zero Token for an empty secret.
func New(secret string) Token {
	if secret == "" {
		return Token{}
	}
	digest := sha256.Sum256([]byte(secret))
	return Token{digest[:]}
}

// IsSet reports whether there is a secret.
func (t Token) IsSet() bool { return t.digest != nil }

// Matches reports whether candidate equals the secret.
func (t Token) Matches(candidate string) bool {
	digest := sha256.Sum256([]byte(candidate))
	return subtle.ConstantTimeCompare(t.digest, digest[:]) == 1
}

// Authorizes reports whether an Authorization header has the secret as its bearer token.
func (t Token) Authorizes(header string) bool {
	scheme, candidate, _ := strings.Cut(header, " ")
	return strings.EqualFold(scheme, "Bearer") && t.Matches(strings.TrimLeft(candidate, " "))
}

// Admit makes a Token an ingress.Guard for every topic.
func (t Token) Admit(_ context.Context, _ *model.Topic, authorization string, _ bool) (func(*event.Event) bool, error) {
	if !t.Authorizes(authorization) {
		return nil, fmt.Errorf("%w: the bearer token is missing or wrong", ingress.ErrUnauthenticated)
	}
	return nil, nil
}
