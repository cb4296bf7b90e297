package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"warren/fsm/refusal"
	"warren/node/allowance"
	"warren/node/definitions"
	"warren/node/manage"
)

const importRetryInterval = 20 * time.Millisecond

func (n *node) newService() *manage.Service {
	return manage.New(manage.Config{
		Replica:           n.replica,
		Allowance:         n.allowance,
		Auth:              n.auth,
		NodeName:          n.config.Cluster.Name,
		Listeners:         n.ports.described,
		MaxMessageSize:    n.config.MaxMessageSize,
		Usage:             n.replica.Usage,
		Heap:              func() uint64 { return n.monitor.Usage().MemoryLive },
		Stopping:          n.stopping.Load,
		CertificateExpiry: n.ports.certificateExpiry,
	})
}

// readDefinitions returns nil if no file is named.
func readDefinitions(path string, room *allowance.Allowance) (*definitions.Import, error) {
	if path == "" {
		return nil, nil
	}
	file, err := readFitting(path, room)
	if err != nil {
		return nil, fmt.Errorf("--definitions: %w", err)
	}
	parsed, err := definitions.Parse(file, "")
	if err != nil {
		return nil, fmt.Errorf("--definitions %s: %w", path, definitions.Explain(err))
	}
	return parsed, nil
}

func readFitting(path string, room *allowance.Allowance) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if err := manage.CheckFit(room, definitions.CostPerByte*info.Size()); err != nil {
		return nil, err
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return file, manage.CheckFit(room, definitions.Cost(file))
}

// importDefinitions waits for the cluster to take the file that the node was started with. Until
// then the node is not ready, so that no client finds its user or queue missing.
func (n *node) importDefinitions(ctx, stop context.Context) error {
	for n.definitions != nil {
		err := n.service.Import(ctx, n.definitions)
		if refusal.Is(err, refusal.OutOfMemory) && !n.service.IsNew() {
			// Only a node that runs can serve the consumers that make room.
			n.config.Logger.Warn("starting without --definitions: import the file once there is room", "file", n.config.Definitions, "error", err)
			break
		}
		if _, refused := errors.AsType[*refusal.Error](err); refused {
			return fmt.Errorf("--definitions %s: %w", n.config.Definitions, err)
		}
		if err == nil {
			for _, warning := range n.definitions.Warnings {
				n.config.Logger.Warn("part of --definitions is not in force", "detail", warning)
			}
			break
		}
		select {
		case <-time.After(importRetryInterval):
		case <-ctx.Done():
			return ctx.Err()
		case <-stop.Done():
			return errStopRequested
		}
	}
	n.definitions = nil
	n.imported.Store(true)
	return nil
}
