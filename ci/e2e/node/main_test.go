//go:build e2e

// Package node_test boots built images and checks what they do as nodes.
package node_test

import (
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
)

const gib = 1 << 30

func TestMain(m *testing.M) { harness.Isolate(m) }

// worker is the stock worker with the test images.
func worker(t *testing.T) harness.Image {
	t.Helper()
	return harness.Build(t, harness.Stock(t, "worker")+"\nimages: ["+harness.Busybox+", "+harness.Layered+"]\n")
}
