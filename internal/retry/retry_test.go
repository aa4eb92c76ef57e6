package retry

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

var errBusy, errDenied = errors.New("busy"), errors.New("denied")

func busyIsRetryable(retryAfter time.Duration) func(error) (time.Duration, bool) {
	return func(err error) (time.Duration, bool) { return retryAfter, errors.Is(err, errBusy) }
}

func TestDo(t *testing.T) {
	second := Every(time.Second)
	for name, test := range map[string]struct {
		policy   Policy
		results  []error // the last one repeats
		attempts int
		want     error
	}{
		"success":       {Policy{Backoff: second}, []error{errBusy, errBusy, nil}, 3, nil},
		"not retryable": {Policy{Backoff: second}, []error{errBusy, errDenied}, 2, errDenied},
		"attempts":      {Policy{Backoff: second, Attempts: 4}, []error{errBusy}, 4, errBusy},
		"timeout":       {Policy{Timeout: 150 * time.Second, Retryable: busyIsRetryable(time.Minute)}, []error{errBusy}, 3, errBusy},
		"long wait":     {Policy{MaxRetryAfter: time.Minute, Retryable: busyIsRetryable(time.Hour)}, []error{errBusy}, 1, errBusy},
		"progress": {
			Policy{Backoff: second, Attempts: 1, Progressed: func() bool { return true }},
			[]error{errBusy, errBusy, errBusy, nil}, 4, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if test.policy.Retryable == nil {
					test.policy.Retryable = busyIsRetryable(0)
				}
				attempts, retries := 0, 0
				test.policy.OnRetry = func(error, time.Duration) { retries++ }
				err := test.policy.Do(t.Context(), func() error {
					attempts++
					return test.results[min(attempts, len(test.results))-1]
				})
				if !errors.Is(err, test.want) || attempts != test.attempts || retries != attempts-1 {
					t.Errorf("got %v after %d attempts and %d retries, want %v after %d", err, attempts, retries, test.want, test.attempts)
				}
			})
		})
	}
}

func TestDelayDoublesUpToMax(t *testing.T) {
	backoff := Backoff{Initial: time.Second, Max: 5 * time.Second}
	for failures, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 1000: 5 * time.Second} {
		if got := backoff.Delay(failures); got > want || got < want*3/4 {
			t.Errorf("after %d failures: got %v, want up to a quarter below %v", failures, got, want)
		}
	}
}

func TestCancellationEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errDenied)
		defer cancel()
		start := time.Now()
		err := Policy{Backoff: Every(time.Hour), Retryable: busyIsRetryable(0)}.Do(ctx, func() error { return errBusy })
		if !errors.Is(err, errDenied) || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for timeout, want := range map[time.Duration]bool{0: false, time.Minute: false, Forever: true} {
			start := time.Now()
			done, err := Poll(t.Context(), Every(time.Second), timeout, func() (bool, error) { return time.Since(start) > time.Hour, nil })
			if done != want || err != nil || !done && time.Since(start) < timeout {
				t.Errorf("timeout %v: got %v, %v after %v", timeout, done, err, time.Since(start))
			}
		}
		_, err := Poll(t.Context(), Every(time.Second), Forever, func() (bool, error) { return false, errDenied })
		if !errors.Is(err, errDenied) {
			t.Errorf("got %v, want the check's error", err)
		}
	})
}

func TestAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for value, want := range map[string]time.Duration{
			"7": 7 * time.Second, date(time.Minute): time.Minute, date(-time.Minute): 0, "": 0, "-1": 0, "soon": 0,
		} {
			if got := After(http.Header{"Retry-After": {value}}); got != want {
				t.Errorf("%q: got %v, want %v", value, got, want)
			}
		}
	})
}
