package reset

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	requestFile = "reset-request"
	answerFile  = "reset-answer"

	pollInterval = 500 * time.Millisecond
	// maxAge keeps a request whose asker was killed from taking effect at some later start.
	maxAge = time.Minute
)

// LeaveIn makes the request through the data directory of a running node, and reports whether it
// created the user. It withdraws the request if ctx ends first.
func (r Request) LeaveIn(ctx context.Context, dataDir string) (created bool, err error) {
	question, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	if err := place(dataDir, requestFile, question); err != nil {
		return false, fmt.Errorf("%w; give the node's --data-dir, as its user or as root", err)
	}
	for pause(ctx, pollInterval/10) {
		var a answer
		path := filepath.Join(dataDir, answerFile)
		// A hash is salted, so it tells this request's answer from an older one.
		if reply, err := os.ReadFile(path); err == nil && json.Unmarshal(reply, &a) == nil && bytes.Equal(a.To.BcryptHash, r.BcryptHash) {
			_ = os.Remove(path) // The next answer replaces it otherwise.
			return a.outcome()
		}
	}
	if os.Remove(filepath.Join(dataDir, requestFile)) == nil {
		return false, fmt.Errorf("no node is running on %s; start it, or give another --data-dir", dataDir)
	}
	return false, errors.New("the node took the request and has not answered; see its log")
}

// watch answers the requests that are left in the data directory, until ctx ends.
func (s *service) watch(ctx context.Context, dataDir string) {
	for pause(ctx, pollInterval) {
		question, err := take(filepath.Join(dataDir, requestFile))
		if err == nil {
			err = place(dataDir, answerFile, s.answer(ctx, question, "data directory"))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.logger.Warn("cannot handle a request to reset a password", "error", err)
		}
	}
}

func take(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	question, err := os.ReadFile(path)
	if err := errors.Join(err, os.Remove(path)); err != nil {
		return nil, err
	}
	if time.Since(info.ModTime()) > maxAge {
		return nil, errors.New("the request is stale")
	}
	return question, nil
}

// place makes a whole file appear at once. The directory's mode guards it: its own must let the
// node read what root has written.
func place(dir, name string, content []byte) error {
	file, err := os.CreateTemp(dir, name+".")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, name))
}

// pause returns false if ctx has ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
