package modelsync

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"backstop.dev/shared/ingress"
	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/trust"
)

const (
	maxCachedTokens = 10_000
	issuerTimeout   = 5 * time.Second
)

// tokenVerifier verifies tokens against their issuer's keys. It caches the keys, so it
// keeps working during an API server outage.
type tokenVerifier struct {
	ctx      context.Context
	cluster  *cluster.Cluster
	settings *cluster.Settings
	// subjects caches the subject of each verified token, to avoid a signature check per request.
	subjects *cache.LRUExpireCache

	mu           sync.Mutex
	discoveryURL string
	issuer       *oidc.IDTokenVerifier
	// discoveryErr is the result of the discovery at lastDiscovery.
	discoveryErr  error
	lastDiscovery time.Time
}

func newTokenVerifier(ctx context.Context, c *cluster.Cluster, s *cluster.Settings) *tokenVerifier {
	return &tokenVerifier{ctx: ctx, cluster: c, settings: s, subjects: cache.NewLRUExpireCache(maxCachedTokens)}
}

// authenticateToken returns the subject of token, if token is valid for audience.
func (v *tokenVerifier) authenticateToken(ctx context.Context, token, audience string) (string, error) {
	discoveryURL := v.settings.Snapshot().Security.DiscoveryURL
	key := sha256.Sum256([]byte(discoveryURL + "\n" + audience + "\n" + token))
	if subject, ok := v.subjects.Get(key); ok {
		return subject.(string), nil
	}
	issuer, err := v.getIssuer(discoveryURL)
	if err != nil {
		return "", fmt.Errorf("cannot reach the issuer of tokens: %w", err)
	}
	id, err := verifyToken(ctx, issuer, token, audience)
	if err != nil {
		return "", err
	}
	v.subjects.Add(key, id.Subject, time.Until(id.Expiry))
	return id.Subject, nil
}

// verifyToken returns ingress.ErrUnauthenticated only if the issuer's keys were available,
// because producers do not retry after a 401.
func verifyToken(ctx context.Context, issuer *oidc.IDTokenVerifier, token, audience string) (*oidc.IDToken, error) {
	switch id, err := issuer.Verify(ctx, token); {
	// go-oidc identifies this error only by its message.
	case err != nil && strings.HasPrefix(err.Error(), "failed to verify signature: fetching keys"):
		return nil, fmt.Errorf("cannot reach the issuer of tokens: %.200s", err.Error())
	case err != nil:
		return nil, fmt.Errorf("%w: %.200s", ingress.ErrUnauthenticated, err.Error())
	case !slices.Contains(id.Audience, audience):
		return nil, fmt.Errorf("%w: the token is not for the audience %s", ingress.ErrUnauthenticated, audience)
	default:
		return id, nil
	}
}

func (v *tokenVerifier) getIssuer(baseURL string) (*oidc.IDTokenVerifier, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.discoveryURL != baseURL || v.issuer == nil && time.Since(v.lastDiscovery) > time.Second {
		v.discoveryURL = baseURL
		v.issuer, v.discoveryErr = v.discoverIssuer(baseURL)
		v.lastDiscovery = time.Now()
	}
	return v.issuer, v.discoveryErr
}

func (v *tokenVerifier) discoverIssuer(baseURL string) (*oidc.IDTokenVerifier, error) {
	client, isClusterIssuer := &http.Client{Timeout: issuerTimeout}, baseURL == ""
	if isClusterIssuer {
		api := v.cluster.Core.RESTClient().(*rest.RESTClient)
		client.Transport, baseURL = api.Client.Transport, api.Get().AbsPath("/").URL().String()
	} else {
		config, err := trust.NewDestinationConfig("", v.settings.Snapshot().TrustBundles...)
		if err != nil {
			return nil, err
		}
		client.Transport = &http.Transport{TLSClientConfig: config}
	}
	baseURL = strings.TrimSuffix(baseURL, "/")
	response, err := client.Get(baseURL + "/.well-known/openid-configuration")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var document struct {
		Issuer     string   `json:"issuer"`
		Keys       string   `json:"jwks_uri"`
		Algorithms []string `json:"id_token_signing_alg_values_supported"`
	}
	if json.NewDecoder(response.Body).Decode(&document) != nil || document.Issuer == "" {
		return nil, fmt.Errorf("the discovery response (%s) has no issuer", response.Status)
	}
	if isClusterIssuer {
		// jwks_uri may name another host, which must not receive this pod's credentials.
		document.Keys = baseURL + "/openid/v1/jwks"
	}
	keys := oidc.NewRemoteKeySet(oidc.ClientContext(v.ctx, client), document.Keys)
	return oidc.NewVerifier(document.Issuer, keys, &oidc.Config{SkipClientIDCheck: true, SupportedSigningAlgs: document.Algorithms}), nil
}
