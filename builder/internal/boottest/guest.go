package boottest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/manifests"
)

// Asking an emulated guest more often slows down what is being waited for.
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
	// secureBoot says that the firmware has the image's certificate.
	secureBoot bool
	// answered says that the guest's shell has been heard from.
	answered bool
}

// pending is an outcome that waiting may change.
type pending struct {
	text string
	// retried marks a failure that is tried again, as opposed to work that is under way.
	retried bool
}

func (p pending) Error() string { return p.text }

func pendingf(format string, args ...any) error { return pending{text: fmt.Sprintf(format, args...)} }

func retryingf(format string, args ...any) error {
	return pending{text: fmt.Sprintf(format, args...), retried: true}
}

// await runs script until judge, given its output, returns something other than pending. A script that fails is run
// again, since systemctl and ctr give up on a daemon that is only slow. The script has the seconds that are left in $remaining.
func (g *guest) await(ctx context.Context, script string, judge func(output string) (string, error)) (string, error) {
	last, lastFailure := pending{text: "the guest has not answered"}, pending{}
	deadline, _ := ctx.Deadline()
	for ctx.Err() == nil {
		r, err := g.Run(ctx, fmt.Sprintf("remaining=%d\n%s", max(1, time.Until(deadline)/time.Second+1), script))
		if err != nil && ctx.Err() != nil {
			break
		}
		if err != nil {
			return "", err
		}
		g.answered = true
		detail, err := "", retryingf("%s", cmp.Or(r.Output, "the guest's command failed"))
		if r.ExitCode == 0 {
			detail, err = judge(r.Output)
		}
		if !errors.As(err, &last) {
			return detail, err
		}
		if last.retried {
			lastFailure = last
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
	if lastFailure.retried && !last.retried {
		return "", fmt.Errorf("%w: %w; the last failure was: %w", context.Cause(ctx), last, lastFailure)
	}
	return "", fmt.Errorf("%w: %w", context.Cause(ctx), last)
}

// get returns a script for await that prints the answer to a request on the guest's loopback. Images have no curl.
// It ends with the time-out, which frees the shell for evidence.
func get(port int, path string) string {
	return fmt.Sprintf(`(exec 4<>/dev/tcp/127.0.0.1/%d; printf 'GET %s HTTP/1.0\r\n\r\n' >&4; timeout "$remaining" cat <&4)`, port, path)
}

// okBody returns the body of what get printed, and pending if the answer is not 200.
func okBody(response string) (string, error) {
	head, body, _ := strings.Cut(response, "\r\n\r\n")
	if !strings.HasPrefix(head, "HTTP/1.0 200 ") {
		return "", retryingf("kubelet's answer is: %s %s", firstLine(head), body)
	}
	return body, nil
}

// evidence returns the last log lines of the given and the failed units, and the console's.
func (g *guest) evidence(ctx context.Context, units []string, timeout time.Duration) error {
	var sections []string
	if g.answered {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		script := fmt.Sprintf(`for unit in $( (printf '%%s\n' %s; %s) | sort -u); do
			journalctl --boot --quiet --lines=10 --output=short-monotonic --no-hostname --unit="$unit" | cut -c-400
		done`, strings.Join(units, " "), listFailedUnits)
		if r, err := g.Run(ctx, script); err == nil && r.Output != "" {
			sections = append(sections, "from the guest's journal:\n"+indent(r.Output))
		}
	}
	return errors.New(strings.Join(append(sections, "the end of the console:\n"+indent(g.ConsoleTail(tailLines))), "\n"))
}

func indent(s string) string { return "    " + strings.ReplaceAll(s, "\n", "\n    ") }

func firstLine(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return strings.TrimSpace(line)
}
