package modelsync

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	authentication "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"backstop.dev/shared/kube/cluster"
)

const (
	tokenLifetime = time.Hour
	// renewAfter is well below tokenLifetime, so that a token outlasts an API server outage.
	renewAfter = 20 * time.Minute
)

// tokenCache requests and caches the ServiceAccount tokens that are sent to destinations.
type tokenCache struct {
	cluster  *cluster.Cluster
	issued   *cache.Expiring
	requests singleflight.Group
}

type cachedToken struct {
	value string

	mu      sync.Mutex
	renewAt time.Time
}

func newTokenCache(c *cluster.Cluster) *tokenCache {
	return &tokenCache{cluster: c, issued: cache.NewExpiring()}
}

func (t *tokenCache) getToken(ctx context.Context, namespace, account, audience string) (string, error) {
	if account == "" {
		return "", errors.New("the subscription has no ServiceAccount yet")
	}
	key := namespace + "/" + account + "/" + audience
	requestToken := func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), issuerTimeout)
		defer cancel()
		response, err := t.cluster.Core.ServiceAccounts(namespace).CreateToken(ctx, account, &authentication.TokenRequest{
			Spec: authentication.TokenRequestSpec{Audiences: []string{audience}, ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
		}, metav1.CreateOptions{})
		if err != nil {
			return "", err
		}
		lifetime := time.Until(response.Status.ExpirationTimestamp.Time) - time.Minute
		t.issued.Set(key, &cachedToken{value: response.Status.Token, renewAt: time.Now().Add(min(renewAfter, lifetime/2))}, lifetime)
		return response.Status.Token, nil
	}
	if found, ok := t.issued.Get(key); ok {
		cached := found.(*cachedToken)
		if cached.claimRenewal() {
			t.requests.DoChan(key, requestToken)
		}
		return cached.value, nil
	}
	select {
	case result := <-t.requests.DoChan(key, requestToken):
		return result.Val.(string), result.Err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// claimRenewal reports whether renewAt has passed, and if so postpones it by a minute, so
// that only one caller starts a renewal.
func (t *cachedToken) claimRenewal() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.renewAt) {
		return false
	}
	t.renewAt = time.Now().Add(time.Minute)
	return true
}
