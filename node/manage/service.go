// Package manage is what operators can see and do, for the HTTP API and the UI alike.
//
// Every operation is a method of an Actor, and checks that user's tags and permissions.
// Listings read this node's replica, and changes go through the log. A request that is turned
// down gets a *refusal.Error; any other error means that the node could not serve it.
package manage

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
	"warren/cluster"
	"warren/fsm/refusal"
	"warren/node/allowance"
	"warren/node/auth"
	"warren/node/permit"
	"warren/node/rates"
	"warren/node/replica"
	"warren/node/resources"
	"warren/proto/adminpb"
)

// A listing may wait for the log and then for other nodes. Together they stay under a second.
const (
	catchUpTimeout = 500 * time.Millisecond
	askTimeout     = 400 * time.Millisecond
)

// slowCommitTimeout takes the place of catchUpTimeout for as long as the leader is heard from.
const slowCommitTimeout = 3 * time.Second

// ratesPart is the part of the allowance's size that rates may take, beside the allowance itself.
const ratesPart = 8

// Config is what a Service needs of its node.
type Config struct {
	Replica        *replica.Replica
	Allowance      *allowance.Allowance
	Auth           *auth.Authenticator
	NodeName       string
	Listeners      []Listener
	MaxMessageSize int
	Usage          func() resources.Usage
	Heap           func() uint64
	Stopping       func() bool
	// CertificateExpiry returns the zero time if the node serves no TLS.
	CertificateExpiry func() time.Time
}

// Service serves one node's operators.
type Service struct {
	config   Config
	replica  *replica.Replica
	started  time.Time
	recorder *rates.Recorder
	loan     *loan // Set in the copy that an Actor has.
}

// New returns a service, whose rates stay at zero unless Run is running.
func New(config Config) *Service {
	s := &Service{config: config, replica: config.Replica, started: time.Now()}
	s.recorder = &rates.Recorder{Limit: int(config.Allowance.Size() / ratesPart)}
	s.replica.Answer(reportTopic, s.answerReport)
	return s
}

// NodeName returns the name of this node.
func (s *Service) NodeName() string { return s.config.NodeName }

// MaxMessageSize returns the size of the largest body that may be published.
func (s *Service) MaxMessageSize() int { return s.config.MaxMessageSize }

// Ready reports whether the node can serve clients. If not, what it lists may be out of date.
func (s *Service) Ready() bool { return s.replica.Ready() && !s.config.Stopping() }

// CookieKey returns a secret that all nodes share. It is empty until the cluster is founded.
func (s *Service) CookieKey() []byte { return s.replica.Access().CookieKey() }

// CatchUp waits until this node has all that was done through any node. Without a majority it
// soon gives up, so that operators can still see the last known state.
func (s *Service) CatchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, slowCommitTimeout)
	defer cancel()
	go func() {
		defer cancel()
		for wait := catchUpTimeout; wait > 0; wait = catchUpTimeout - time.Since(s.replica.Group().Status().LeaderContact) {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
		}
	}()
	_ = s.replica.Sync(ctx)
}

// Login checks the password that came with a request. Its errors are those of package auth,
// or a refusal if the user has no management tag.
func (s *Service) Login(r *http.Request, user, password string) (*Actor, error) {
	check := func() error { return s.config.Auth.Password(r.Context(), user, password, auth.LocalRequest(r)) }
	before := s.replica.Access()
	err := check()
	if errors.Is(err, auth.ErrRefused) {
		// The password may have been set through another node a moment ago.
		if s.CatchUp(r.Context()); s.replica.Access() != before {
			err = check()
		}
	}
	if err != nil {
		s.config.Auth.LogRefusal(r.RemoteAddr, user, err)
		return nil, err
	}
	return s.As(r.Context(), user)
}

// maxCommandSize leaves room for the rest of a batch. One that the log refused would be sent
// again for ever, and hold up all of the node's clients behind it.
const maxCommandSize = cluster.MaxProposal - 8<<20

func (s *Service) admin(ctx context.Context, c *adminpb.Command) (any, error) {
	if proto.Size(c) > maxCommandSize {
		return nil, refusal.Field("", "this takes more than %d MiB to store: import it in parts", maxCommandSize>>20)
	}
	result, err := s.replica.Admin(ctx, c)
	if errors.Is(err, proto.Error) {
		return nil, refusal.Field("name", "names must be UTF-8")
	}
	return result, translate(err)
}

func (s *Service) put(ctx context.Context, d *adminpb.Definitions) error {
	if err := s.checkUpgraded(ctx, d.GetVhostLimits()); err != nil {
		return err
	}
	_, err := s.admin(ctx, &adminpb.Command{Kind: &adminpb.Command_Put{Put: d}})
	return err
}

func (s *Service) remove(ctx context.Context, d *adminpb.Definitions) error {
	_, err := s.admin(ctx, &adminpb.Command{Kind: &adminpb.Command_Remove{Remove: d}})
	return err
}

// call does what the user could have done over AMQP, with the same permissions.
func (a *Actor) call(ctx context.Context, vhost string, method amqpwire.Method) (amqpwire.Method, error) {
	if err := a.permit(vhost, method); err != nil {
		return nil, err
	}
	answer, err := a.service.replica.Call(ctx, vhost, method)
	return answer, translate(err)
}

func (a *Actor) permit(vhost string, method amqpwire.Method) error {
	if err := a.see(vhost); err != nil {
		return err
	}
	return translate(permit.Method(a.access, a.name, vhost, method))
}

var faultyArgument = regexp.MustCompile(`\barg '([^']+)'`)

// translate turns an AMQP error into a refusal.
func translate(err error) error {
	if errors.Is(err, replica.ErrRejected) {
		return refusal.Field("", "%v", err)
	}
	cause, ok := errors.AsType[*amqpwire.Error](err)
	if !ok || cause.Code == amqpwire.ResourceError || cause.Code == amqpwire.InternalError {
		return err
	}
	refused := &refusal.Error{Text: strings.TrimPrefix(cause.Text, cause.Code.String()+" - ")}
	switch cause.Code {
	case amqpwire.AccessRefused:
		refused.Kind = refusal.Forbidden
	case amqpwire.NotFound:
		refused.Kind = refusal.NotFound
	default:
		if match := faultyArgument.FindStringSubmatch(cause.Text); match != nil {
			refused.Field = match[1]
		}
	}
	return refused
}
