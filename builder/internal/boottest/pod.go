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
	// kubelet says only in its log why a pod cannot begin, and that is costly to read.
	const logInterval = 15 * time.Second
	nextLook := time.Now().Add(logInterval)
	return g.await(ctx, get(readOnlyPort, "/pods"), func(out string) (string, error) {
		ip, err := judgePod(out)
		if err == nil {
			return fmt.Sprintf("%s at %s, with pulling forbidden", g.manifest.SandboxImage, ip), nil
		}
		if state, waits := errors.AsType[pending](err); !waits || state.retried || time.Now().Before(nextLook) {
			return "", err
		}
		r, logErr := g.Run(ctx, `journalctl --boot --unit=kubelet --output=cat | grep 'Error syncing pod.*CreatePodSandbox.*`+staticPodName+"' | tail -n 1")
		nextLook = time.Now().Add(logInterval)
		if _, cause, found := strings.Cut(r.Output, " err="); logErr == nil && found {
			return "", retryingf("the pod gets no sandbox: %s", cause)
		}
		return "", err
	})
}

// judgePod takes kubelet's answer to /pods, and returns the address of the pod once it runs.
func judgePod(response string) (string, error) {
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
