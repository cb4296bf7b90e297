// Package reset sets a password for someone who cannot log in, but who holds the cluster secret
// or can write to a node's data directory.
//
// It opens no port and keeps no key. A request comes through the cluster port, whose TLS admits
// only the secret, or as a file in the data directory. The node then commits it like any change.
package reset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"warren/fsm/access"
	"warren/node/auth"
	"warren/node/replica"
	"warren/proto/adminpb"
)

const (
	topic         = "reset-password"
	commitTimeout = time.Minute // It may have to wait for a large import.
)

// Request asks for a user to have a password. The password itself never leaves the asker.
type Request struct {
	User       string
	BcryptHash []byte
}

// NewRequest hashes the password.
func NewRequest(user, password string) (Request, error) {
	hash, err := auth.HashPassword(password)
	return Request{user, hash}, err
}

type answer struct {
	To      Request
	Created bool
	Error   string
}

func (a answer) outcome() (created bool, err error) {
	if a.Error != "" {
		return false, fmt.Errorf("the node could not set the password: %s", a.Error)
	}
	return a.Created, nil
}

// SendToNode makes the request at a cluster address, and reports whether it created the user.
func (r Request) SendToNode(ctx context.Context, addr, secret string) (created bool, err error) {
	question, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	reply, err := replica.AskAt(ctx, addr, secret, topic, question)
	if err != nil {
		return false, fmt.Errorf("%w; check the secret, and that this is a running node's cluster port", err)
	}
	var a answer
	if json.Unmarshal(reply, &a) != nil {
		return false, errors.New("the node is still starting; try again")
	}
	return a.outcome()
}

type service struct {
	replica *replica.Replica
	logger  *slog.Logger
}

// Serve carries out the requests that reach a node either way, until ctx ends.
func Serve(ctx context.Context, r *replica.Replica, dataDir string, logger *slog.Logger) error {
	s := &service{r, logger}
	r.Answer(topic, func(question []byte) []byte { return s.answer(ctx, question, "cluster secret") })
	s.watch(ctx, dataDir)
	return ctx.Err()
}

func (s *service) answer(ctx context.Context, question []byte, authority string) []byte {
	var a answer
	err := json.Unmarshal(question, &a.To)
	if err == nil {
		a.Created, err = s.apply(ctx, a.To)
	}
	if err != nil {
		a.Error = err.Error()
	} else {
		s.logger.Warn("a password was reset without a login", "user", a.To.User, "new_administrator", a.Created, "by", authority)
	}
	reply, _ := json.Marshal(a) // It has no field that can fail.
	return reply
}

func (s *service) apply(ctx context.Context, r Request) (created bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	user := &adminpb.User{Name: r.User, Tags: []string{access.Administrator}, Password: &adminpb.Password{Hash: r.BcryptHash}}
	if len(r.BcryptHash) == 0 || !auth.WellFormed(user.Password) {
		return false, errors.New("the request holds no bcrypt hash")
	}
	if err := s.replica.Sync(ctx); err != nil {
		return false, err
	}
	existing := s.replica.Access().User(r.User)
	if existing != nil {
		user.Tags = existing.Tags
	}
	put := &adminpb.Definitions{Users: []*adminpb.User{user}}
	_, err = s.replica.Admin(ctx, &adminpb.Command{Kind: &adminpb.Command_Put{Put: put}})
	return existing == nil, err
}
