package boottest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/manifests"
)

// Polling an emulated guest more often slows it down.
const pollInterval = time.Second

// machine is what the checks need of a vm.Machine.
type machine interface {
	Run(ctx context.Context, script string) (vm.Result, error)
	ConsoleTail(lines int) string
}

// guest is the booted image, and what is expected of it.
type guest struct {
	machine
	accelerator string
	manifest    *manifests.Manifest
	diskSize    int64
	// secureBoot is set if the firmware has the image's certificate.
	secureBoot bool
	// answered is set once the guest's shell has responded.
	answered bool
}

// pending is the error of a check that may still pass.
type pending struct {
	text string
	// retried marks a failure that is being retried, as opposed to work in progress.
	retried bool
}

func (p pending) Error() string { return p.text }

func pendingf(format string, args ...any) error { return pending{text: fmt.Sprintf(format, args...)} }

func retryingf(format string, args ...any) error {
	return pending{text: fmt.Sprintf(format, args...), retried: true}
}

// await polls a script until evaluate, given its output, returns something other than pending. A script that fails is retried,
// because systemctl and ctr time out on a daemon that is only slow. $remaining holds the seconds until ctx's deadline.
func (g *guest) await(ctx context.Context, script string, evaluate func(output string) (string, error)) (string, error) {
	deadline, _ := ctx.Deadline()
	last, lastFailure := pending{text: "the guest has not answered"}, pending{}
	var detail string
	done, err := retry.Poll(ctx, retry.Every(pollInterval), retry.Forever, func() (bool, error) {
		r, err := g.Run(ctx, fmt.Sprintf("remaining=%d\n%s", max(1, time.Until(deadline)/time.Second+1), script))
		if err != nil {
			return false, err
		}
		g.answered = true
		if r.ExitCode == 0 {
			detail, err = evaluate(r.Output)
		} else {
			err = retryingf("%s", cmp.Or(r.Output, "the guest's command failed"))
		}
		if !errors.As(err, &last) {
			return true, err
		}
		if last.retried {
			lastFailure = last
		}
		return false, nil
	})
	if done || ctx.Err() == nil {
		return detail, err
	}
	if lastFailure.retried && !last.retried {
		return "", fmt.Errorf("%w: %w; the last failure was: %w", context.Cause(ctx), last, lastFailure)
	}
	return "", fmt.Errorf("%w: %w", context.Cause(ctx), last)
}

// get returns a script for await that prints the response to an HTTP request on the guest's loopback. Images have no curl.
// It exits at the timeout, which frees the shell for diagnostics.
func get(port int, path string) string {
	const script = `(exec 4<>/dev/tcp/127.0.0.1/%d; printf 'GET %s HTTP/1.0\r\n\r\n' >&4; timeout "$remaining" cat <&4)`
	return fmt.Sprintf(script, port, path)
}

// okBody returns the body of what get printed, and pending if the answer is not 200.
func okBody(response string) (string, error) {
	head, body, _ := strings.Cut(response, "\r\n\r\n")
	if !strings.HasPrefix(head, "HTTP/1.0 200 ") {
		return "", retryingf("kubelet's answer is: %s %s", firstLine(head), body)
	}
	return body, nil
}

// diagnostics returns the last log lines of the given units, the failed units and the console.
func (g *guest) diagnostics(ctx context.Context, units []string, timeout time.Duration) string {
	var text string
	if journal := g.journal(ctx, units, timeout); journal != "" {
		text = "from the guest's journal:\n" + indent(journal) + "\n"
	}
	return text + "the end of the console:\n" + indent(g.ConsoleTail(tailLines))
}

// journal returns "" if the guest does not answer.
func (g *guest) journal(ctx context.Context, units []string, timeout time.Duration) string {
	if !g.answered {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r, err := g.Run(ctx, fmt.Sprintf(`for unit in $( (printf '%%s\n' %s; %s) | sort -u); do
		journalctl --boot --quiet --lines=10 --output=short-monotonic --no-hostname --unit="$unit" | cut -c-400
	done`, strings.Join(units, " "), listFailedUnits))
	if err != nil {
		return ""
	}
	return r.Output
}

func indent(s string) string { return "    " + strings.ReplaceAll(s, "\n", "\n    ") }

func firstLine(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return strings.TrimSpace(line)
}
