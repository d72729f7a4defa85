// Package clientpool shares a backend's connections among its topics, and closes
// each one when its last user has released it.
package clientpool

import (
	"maps"
	"reflect"
	"slices"
	"sync"
)

// Pool holds one client for each configuration that is in use.
type Pool[Config, Client any] struct {
	newClient   func(Config) (Client, error)
	closeClient func(Client)

	mu      sync.Mutex
	entries []*entry[Config, Client]
	latest  map[string]Config
}

type entry[Config, Client any] struct {
	config    Config
	getClient func() (Client, error)
	userCount int
}

// New returns an empty pool. It calls neither function with its lock held.
func New[Config, Client any](newClient func(Config) (Client, error), closeClient func(Client)) *Pool[Config, Client] {
	return &Pool[Config, Client]{newClient: newClient, closeClient: closeClient, latest: map[string]Config{}}
}

// Remember records config as the latest for server, which identifies the storage
// whatever the credentials. A rotated Secret thus replaces the revoked one.
func (p *Pool[Config, Client]) Remember(server string, config Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest[server] = config
}

// ListConfigs returns the latest configuration of each remembered server, so that
// a backend can list and remove storage that no open topic uses.
func (p *Pool[Config, Client]) ListConfigs() (configs []Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, server := range slices.Sorted(maps.Keys(p.latest)) {
		configs = append(configs, p.latest[server])
	}
	return configs
}

// Acquire returns the client for config, which is compared with reflect.DeepEqual.
// Unless it fails, the caller must call release. Further calls of release do nothing.
func (p *Pool[Config, Client]) Acquire(config Config) (client Client, release func(), err error) {
	e := p.addUser(config)
	client, err = e.getClient()
	if err != nil {
		p.forget(e)
		return client, nil, err
	}
	return client, sync.OnceFunc(func() {
		if p.removeUser(e) {
			p.closeClient(client)
		}
	}), nil
}

func (p *Pool[Config, Client]) addUser(config Config) *entry[Config, Client] {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.entries, func(e *entry[Config, Client]) bool { return reflect.DeepEqual(e.config, config) })
	if i < 0 {
		i = len(p.entries)
		getClient := sync.OnceValues(func() (Client, error) { return p.newClient(config) })
		p.entries = append(p.entries, &entry[Config, Client]{config: config, getClient: getClient})
	}
	p.entries[i].userCount++
	return p.entries[i]
}

func (p *Pool[Config, Client]) removeUser(e *entry[Config, Client]) (wasLast bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.userCount--
	if e.userCount == 0 {
		p.deleteEntry(e)
	}
	return e.userCount == 0
}

// forget drops a failed entry, so that the next Acquire tries again.
func (p *Pool[Config, Client]) forget(e *entry[Config, Client]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deleteEntry(e)
}

func (p *Pool[Config, Client]) deleteEntry(e *entry[Config, Client]) {
	p.entries = slices.DeleteFunc(p.entries, func(other *entry[Config, Client]) bool { return other == e })
}
