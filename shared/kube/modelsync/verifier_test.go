package modelsync

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"backstop.dev/shared/ingress"
)

func TestTokenIsRejectedOnlyIfKeysAreAvailable(t *testing.T) {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	claims := fmt.Sprintf(`{"iss": "issuer", "aud": "orders", "exp": %d}`, time.Now().Add(time.Hour).Unix())
	token := encode(`{"alg": "RS256"}`) + "." + encode(claims) + "." + encode("signature")
	for status, unauthenticated := range map[int]bool{http.StatusOK: true, http.StatusServiceUnavailable: false} {
		keyServer := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, `{"keys": []}`)
		}))
		ctx := oidc.ClientContext(t.Context(), keyServer.Client())
		issuer := oidc.NewVerifier("issuer", oidc.NewRemoteKeySet(ctx, keyServer.URL), &oidc.Config{SkipClientIDCheck: true})
		if _, err := verifyToken(t.Context(), issuer, token, "orders"); err == nil || errors.Is(err, ingress.ErrUnauthenticated) != unauthenticated {
			t.Errorf("with JWKS status %d: %v", status, err)
		}
	}
}
