// Package faults injects failures between a client and a fake or emulated cloud.
package faults

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
)

// Fault answers a request in place of the cloud, which is next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Reply answers without asking the cloud. header holds names and values in turn.
func Reply(status int, body string, header ...string) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Drop closes the connection before the cloud has seen the request.
func Drop(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// LoseReply lets the cloud carry the request out, and then closes the connection.
func LoseReply(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Before calls do, which may itself use the cloud, and then lets the request through.
func Before(do func()) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		do()
		next.ServeHTTP(w, r)
	}
}

// Interrupt calls cancel while a request is in flight, before or after the cloud has carried it out.
func Interrupt(cancel func(), carriedOut bool) Fault {
	return func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		if carriedOut {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		cancel()
		panic(http.ErrAbortHandler)
	}
}

// Rule returns the fault for a request, or nil. Rules are called one at a time.
type Rule func(*http.Request) Fault

// Times is the rule that injects a fault into the first n requests that match. A negative n means all of them.
func Times(n int, match func(*http.Request) bool, fault Fault) Rule {
	return func(r *http.Request) Fault {
		if n == 0 || !match(r) {
			return nil
		}
		n--
		return fault
	}
}

// Nth is the rule that injects a fault into one request, counted from 0.
func Nth(n int, fault Fault) Rule {
	return Times(1, func(*http.Request) bool {
		n--
		return n < 0
	}, fault)
}

// Random is the rule that injects one of the faults into a share of the requests.
func Random(seed uint64, share float64, faults ...Fault) Rule {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(*http.Request) Fault {
		if random.Float64() >= share {
			return nil
		}
		return faults[random.IntN(len(faults))]
	}
}

// Faults is a handler that passes requests on to Cloud unless a rule gives a fault.
type Faults struct {
	Cloud http.Handler

	mu       sync.Mutex
	rules    []Rule
	injected int
}

// Set replaces the rules. The first that gives a fault decides.
func (f *Faults) Set(rules ...Rule) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rules, f.injected = rules, 0
}

// Injected counts the faults since Set, so that a test can tell that its rule matched.
func (f *Faults) Injected() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.injected
}

func (f *Faults) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if fault := f.choose(r); fault != nil {
		fault(w, r, f.Cloud)
	} else {
		f.Cloud.ServeHTTP(w, r)
	}
}

func (f *Faults) choose(r *http.Request) Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, rule := range f.rules {
		if fault := rule(r); fault != nil {
			f.injected++
			return fault
		}
	}
	return nil
}
