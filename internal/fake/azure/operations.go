package azure

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// operationTicks is how long an operation takes. Time is counted in requests, so that no test depends on speed.
const operationTicks = 2

type operation struct {
	on     *resource
	due    int
	finish func(*operation) *apiError
	// held keeps it running past its time.
	held bool

	done      bool
	failure   *apiError
	output    any
	notBefore time.Time
}

func (o *operation) end(failure *apiError) { o.done, o.failure, o.on.pending = true, failure, nil }

// start begins an operation, and sets the headers by which the client follows it.
func (c *Cloud) start(call *call, r *resource, finish func(*operation) *apiError) {
	provider, _, _ := strings.Cut(call.kind, "/")
	r.pending = &operation{on: r, due: c.clock + operationTicks, finish: finish}
	address := fmt.Sprintf("%s/subscriptions/%s/providers/%s/locations/%s/%s/%d?api-version=%s",
		c.URL, Subscription, provider, r.Location, kinds[call.kind].operations, len(c.operations), kinds[call.kind].api)
	c.operations = append(c.operations, r.pending)
	call.w.Header().Set("Azure-AsyncOperation", address)
	if call.r.Method == http.MethodPost || call.r.Method == http.MethodDelete {
		if call.kind == nicKind {
			address = strings.Replace(address, "/operations/", "/operationResults/", 1)
		}
		call.w.Header().Set("Location", address+"&monitor=true")
	}
}

func (c *Cloud) advance(ticks int) {
	c.clock += ticks
	for _, o := range c.operations {
		if !o.done && !o.held && o.due <= c.clock {
			o.end(o.finish(o))
		}
	}
}

func (c *Cloud) serveOperation(call *call, name string) *apiError {
	i, err := strconv.Atoi(name)
	if err != nil || i >= len(c.operations) || call.r.Method != http.MethodGet {
		return c.unknown(call.r)
	}
	if apiErr := c.authorize(kindOf(call.r.URL.Path)+"/read", call.r.URL.Path); apiErr != nil {
		return apiErr
	}
	o := c.operations[i]
	if time.Now().Before(o.notBefore) {
		c.t.Errorf("fakeazure: the operation on %s was polled before its Retry-After", o.on.Name)
	}
	if !o.done && c.pollAfter > 0 {
		call.w.Header().Set("Retry-After", strconv.Itoa(int(c.pollAfter/time.Second)))
		o.notBefore = time.Now().Add(c.pollAfter)
	}
	status := struct {
		Status string    `json:"status"`
		Error  *apiError `json:"error,omitempty"`
	}{"InProgress", o.failure}
	if o.failure != nil {
		status.Status = failed
	} else if o.done {
		status.Status = succeeded
	}
	switch {
	case !call.r.URL.Query().Has("monitor"):
		writeJSON(call.w, http.StatusOK, status)
	case !o.done:
		call.w.WriteHeader(http.StatusAccepted)
	case o.failure != nil:
		return newError(http.StatusBadRequest, o.failure.Code, "%s", o.failure.Message)
	case o.output != nil:
		writeJSON(call.w, http.StatusOK, o.output)
	}
	return nil
}
