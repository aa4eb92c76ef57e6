package boottest

import (
	"context"
	"errors"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/paths"
)

// cleanupPlan exists until the agent's cleanup has finished. Before that, what it has removed counts as drift.
const cleanupPlan = paths.StateDir + "/cleanup.json"

// noDrift is quick because every file has just been read, on the host.
func (g *guest) noDrift(ctx context.Context) (string, error) {
	const script = "if test -e " + cleanupPlan + "; then systemctl show --value --property=ActiveState nodebake-cleanup.service; fi"
	if _, err := g.await(ctx, script, evaluateCleanup); err != nil {
		return "", err
	}
	r, err := g.Run(ctx, "nodebake-agent check --quick")
	if err != nil {
		return "", err
	}
	if r.ExitCode != 0 {
		return "", errors.New(r.Output)
	}
	return strings.TrimSpace(r.Output), nil
}

// evaluateCleanup takes the state of the cleanup's unit, or nothing once it has finished.
func evaluateCleanup(state string) (string, error) {
	switch state {
	case "":
		return "", nil
	case "failed":
		return "", errors.New("nodebake-cleanup.service has failed")
	}
	return "", pendingf("the cleanup has not finished: nodebake-cleanup.service is %s", state)
}
