package cluster

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"warren/cluster/storage"
)

// snapshotHeader precedes the Machine's own bytes in a snapshot, as a line of JSON.
type snapshotHeader struct {
	Index   uint64
	Stamp   []byte // Of the last entry. It also carries the format's version.
	Renames map[string]string
}

type snapshot struct {
	a      *applier
	header snapshotHeader
	state  Snapshot
	live   int64
}

func (a *applier) Snapshot() (raft.FSMSnapshot, error) {
	if err := a.g.ctx.Err(); err != nil {
		return nil, err // Entries may have been skipped.
	}
	header := snapshotHeader{a.index.Load(), a.lastStamp().encode(nil), a.names.all()}
	return snapshot{a, header, a.machine.Snapshot(), a.machine.LiveBytes()}, nil
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	err := storage.WriteSnapshot(sink, func(w io.Writer) error {
		if err := json.NewEncoder(w).Encode(s.header); err != nil {
			return err
		}
		return s.state.Encode(w)
	}, s.state.Refs())
	if err == nil {
		s.a.liveAtSnapshot.Store(s.live)
	}
	return err
}

func (snapshot) Release() {}

func (a *applier) Restore(stream io.ReadCloser) error {
	err := a.restore(stream)
	if err != nil {
		a.g.fail(fmt.Errorf("loading the snapshot: %w", err))
	}
	return err
}

// openState reads a snapshot's stream up to the Machine's own bytes.
func openState(stream io.Reader) (header snapshotHeader, last stamp, state *bufio.Reader, err error) {
	section, err := storage.ReadState(stream)
	if err != nil {
		return header, last, nil, err
	}
	state = bufio.NewReader(section)
	line, err := state.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &header)
	}
	if err == nil {
		last, _, err = decodeStamp(header.Stamp, 0)
	}
	return header, last, state, err
}

func (a *applier) restore(stream io.Reader) error {
	header, last, state, err := openState(stream)
	if err != nil {
		return err
	}
	if err := a.machine.Restore(state); err != nil {
		return err
	}
	a.setLastStamp(last)
	a.names.Store(&header.Renames)
	a.index.Store(header.Index)
	a.backlog.Store(0)
	a.liveAtSnapshot.Store(a.machine.LiveBytes())
	return nil
}
