package builder

import (
	"errors"
	"fmt"

	"github.com/nodebake/nodebake/internal/build/agentfile"
)

func readAgent(path string) ([]byte, error) {
	program, err := agentfile.Read(path)
	if errors.Is(err, agentfile.ErrNotFound) {
		return nil, fmt.Errorf("%w, and it goes into every image; install it there, or name it with --agent or NODEBAKE_AGENT", err)
	}
	if err != nil {
		return nil, fmt.Errorf("read the agent: %w", err)
	}
	return program, nil
}
