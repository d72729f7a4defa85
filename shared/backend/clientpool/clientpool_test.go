package clientpool

import (
	"errors"
	"slices"
	"testing"
)

func TestClientIsSharedAndClosedWithItsLastUser(t *testing.T) {
	var created, closed []string
	pool := New(func(config string) (string, error) {
		created = append(created, config)
		if len(created) == 1 {
			return "", errors.New("unreachable")
		}
		return config, nil
	}, func(client string) { closed = append(closed, client) })
	if _, _, err := pool.Acquire("old"); err == nil {
		t.Fatal("the first Acquire succeeded")
	}
	_, releaseFirst, _ := pool.Acquire("old")
	_, releaseSecond, _ := pool.Acquire("old")
	releaseFirst()
	releaseFirst()
	if len(created) != 2 || len(closed) != 0 {
		t.Fatalf("created %q and closed %q while one user is left", created, closed)
	}
	releaseSecond()
	if !slices.Equal(closed, []string{"old"}) {
		t.Errorf("closed %q, expected the client once", closed)
	}
}

func TestLatestConfigOfEachServerIsRemembered(t *testing.T) {
	pool := New[string, string](nil, nil)
	pool.Remember("a", "revoked")
	pool.Remember("b", "other")
	pool.Remember("a", "rotated")
	if configs := pool.ListConfigs(); !slices.Equal(configs, []string{"rotated", "other"}) {
		t.Errorf("ListConfigs returned %q", configs)
	}
}
