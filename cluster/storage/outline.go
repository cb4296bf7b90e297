package storage

import (
	"bytes"

	"github.com/hashicorp/raft"
)

// Outlines returns Log, except that with Options.OutlineBytes a command comes without its data unless
// that is small and in memory. Raft reads an entry just for its term or type, and queues
// entries by count, so it would otherwise hold any number of bytes.
func (s *Store) Outlines() raft.LogStore { return logStore{s, s.options.OutlineBytes > 0} }

// Data returns what an outline of a committed entry left out. Like Read, it works for
// an entry that was waiting to be applied when a snapshot replaced the log.
func (s *Store) Data(index uint64) ([]byte, error) {
	if cached := s.recent.get(index); cached != nil {
		return cached.Data, nil
	}
	head, err := s.readHead(index)
	if err != nil {
		return nil, err
	}
	return s.Read(Ref{Index: index, Size: headDataSize(head)})
}

func (s *Store) readOutline(index uint64, entry *raft.Log) error {
	head, err := s.readHead(index)
	if err != nil {
		return err
	}
	// A copy, or it would keep the whole window in memory.
	if *entry = decodeEntry(index, bytes.Clone(head), nil); entry.Type != raft.LogCommand {
		return s.readEntry(index, entry)
	}
	return nil
}

// readHead returns the payload of an entry's head frame.
func (s *Store) readHead(index uint64) (head []byte, err error) {
	found, err := s.search(place{index: index}, place{index, 1}, func(w *window) bool {
		head = w.head(index)
		return head != nil
	})
	if err == nil && !found {
		err = raft.ErrLogNotFound
	}
	return readAround(s, head, err, Ref{Index: index}, func(from *borrower) ([]byte, error) { return from.head(index) })
}
