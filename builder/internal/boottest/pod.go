package boottest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// podList is what is needed of a v1.PodList.
type podList struct {
	Items []struct {
		Metadata struct{ Name string }
		Status   struct {
			Phase, Message, PodIP string
			ContainerStatuses     []struct {
				State struct {
					Running    *struct{}
					Waiting    *struct{ Reason, Message string }
					Terminated *struct{ ExitCode int }
				}
			}
		}
	}
}

// kubelet appends the node's name to a static pod's.
const staticPodName = podName + "-" + nodeName

func (g *guest) podRuns(ctx context.Context) (string, error) {
	// Only kubelet's log says why a pod gets no sandbox, and reading it is slow.
	const logInterval = 15 * time.Second
	nextRead := time.Now().Add(logInterval)
	return g.await(ctx, get(readOnlyPort, "/pods"), func(out string) (string, error) {
		ip, err := evaluatePod(out)
		if err == nil {
			return fmt.Sprintf("%s at %s, with pulling forbidden", g.manifest.SandboxImage, ip), nil
		}
		state, isPending := errors.AsType[pending](err)
		if !isPending || state.retried || time.Now().Before(nextRead) {
			return "", err
		}
		cause := g.sandboxError(ctx)
		nextRead = time.Now().Add(logInterval)
		if cause != "" {
			return "", retryingf("the pod gets no sandbox: %s", cause)
		}
		return "", err
	})
}

// sandboxError returns the last error that kubelet logged for the pod's sandbox, or "".
func (g *guest) sandboxError(ctx context.Context) string {
	const pattern = "Error syncing pod.*CreatePodSandbox.*" + staticPodName
	r, err := g.Run(ctx, "journalctl --boot --unit=kubelet --output=cat | grep '"+pattern+"' | tail -n 1")
	if err != nil {
		return ""
	}
	_, cause, _ := strings.Cut(r.Output, " err=")
	return cause
}

// evaluatePod takes kubelet's answer to /pods, and returns the address of the pod once it runs.
func evaluatePod(response string) (string, error) {
	body, err := okBody(response)
	if err != nil {
		return "", err
	}
	var pods podList
	if err := json.Unmarshal([]byte(body), &pods); err != nil {
		return "", retryingf("kubelet's list of pods is unreadable: %v", err)
	}
	for _, pod := range pods.Items {
		if pod.Metadata.Name != staticPodName {
			continue
		}
		if pod.Status.Phase == "Failed" {
			return "", fmt.Errorf("the pod failed: %s", pod.Status.Message)
		}
		for _, container := range pod.Status.ContainerStatuses {
			switch state := container.State; {
			case state.Running != nil && pod.Status.PodIP != "":
				return pod.Status.PodIP, nil
			case state.Terminated != nil: // kubelet restarts it
				return "", retryingf("the container exited with status %d", state.Terminated.ExitCode)
			case state.Waiting == nil || state.Waiting.Reason == "ContainerCreating":
			case state.Waiting.Reason == "ErrImageNeverPull" || state.Waiting.Reason == "InvalidImageName":
				return "", fmt.Errorf("the container cannot start: %s: %s", state.Waiting.Reason, state.Waiting.Message)
			default: // such as a request to containerd that timed out
				return "", retryingf("the container does not start: %s: %s", state.Waiting.Reason, state.Waiting.Message)
			}
		}
		return "", pendingf("the pod is %s", pod.Status.Phase)
	}
	return "", pendingf("kubelet does not list the pod")
}
