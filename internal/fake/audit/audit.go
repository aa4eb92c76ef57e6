// Package audit records what a client asks of a fake cloud, and denies it permissions.
package audit

import (
	"maps"
	"slices"
	"sync"
)

// Log is embedded in each fake cloud. The zero value allows everything.
type Log struct {
	mu     sync.Mutex
	denied []string
	used   map[string]bool
	calls  []string
}

// Deny takes these permissions away, and gives back all others.
func (l *Log) Deny(permissions ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.denied = permissions
}

// Denied returns the permissions that Deny has taken away.
func (l *Log) Denied() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.denied
}

// Allow records that a request needs a permission, and reports whether the client has it.
func (l *Log) Allow(permission string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.used == nil {
		l.used = map[string]bool{}
	}
	l.used[permission] = true
	return !slices.Contains(l.denied, permission)
}

// Permissions returns, sorted, those that requests have needed since it was last called.
func (l *Log) Permissions() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer clear(l.used)
	return slices.Sorted(maps.Keys(l.used))
}

// Record notes a request.
func (l *Log) Record(call string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call)
}

// Calls returns the requests since it was last called.
func (l *Log) Calls() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.calls
	l.calls = nil
	return calls
}
