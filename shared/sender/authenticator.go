package sender

import (
	"context"
	"fmt"
)

// Authenticator adds credentials to each request of one Target. It sees the final
// request, so that it can sign the bytes that are sent.
type Authenticator interface {
	// Authenticate returns the header to add. head is the request line and the other
	// headers. It keeps neither slice. After an error the request is not sent.
	Authenticate(ctx context.Context, head, body []byte) (Credential, error)
}

// Credential is a request header that holds a secret.
type Credential struct {
	Name, Value string
	// Secret is the part of Value that is masked if a response echoes it.
	Secret string
}

// tokenAuthenticator sends a ServiceAccount's bearer token.
type tokenAuthenticator struct {
	getToken func(ctx context.Context, namespace, serviceAccount, audience string) (string, error)
	identity Identity
	audience string
}

func (a tokenAuthenticator) Authenticate(ctx context.Context, _, _ []byte) (Credential, error) {
	token, err := a.getToken(ctx, a.identity.Namespace, a.identity.ServiceAccount, a.audience)
	if err != nil {
		return Credential{}, fmt.Errorf("getting a token: %w", err)
	}
	return Credential{Name: "Authorization", Value: "Bearer " + token, Secret: token}, nil
}
