// Package auth verifies logins against the replicated users.
//
// A hash is slow on purpose, so a verified login is remembered and hashing is rationed:
// neither a reconnect storm nor a flood of wrong passwords takes the processor from messages.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"warren/cluster/liblog"
	"warren/fsm/access"
	"warren/proto/adminpb"
)

// The errors of a login. All are safe to show to the client.
var (
	ErrRefused      = errors.New("wrong user name or password")
	ErrLoopbackOnly = errors.New("can only log in from localhost")
	ErrBusy         = errors.New("too many logins are waiting to be checked; try again")
)

const (
	createUserHint = "create another user on the broker's machine with 'warren users add NAME', " +
		"or set WARREN_DEFAULT_USER and WARREN_DEFAULT_PASS before the first start"

	// maxWaiting bounds the different logins that wait for one user name; more get ErrBusy.
	maxWaiting = 16
	// After freeFailures wrong passwords in quick succession, each further one is followed by
	// a rest of restFactor times its work. A flood then gets a tenth of one core.
	freeFailures  = 10
	failureMemory = 10 * time.Second
	restFactor    = 9
	// An imported hash takes microseconds, but over HTTP each failure also costs a log entry.
	leastWork = 5 * time.Millisecond

	warningInterval = 10 * time.Second
)

type fingerprint [sha256.Size]byte

// Authenticator checks logins. It is safe for concurrent use.
type Authenticator struct {
	state    func() *access.State
	log      *slog.Logger
	refusals *liblog.Throttle
	key      []byte // Keeps fingerprints useless outside this process.

	verified    sync.Map // User name to the fingerprint of its last good login.
	lastWarning atomic.Int64

	mu    sync.Mutex
	lines map[string]*line

	slot        chan struct{} // Held to hash, and guards the fields below.
	failures    int
	lastFailure time.Time
}

// line holds the logins that wait under one name. Only its head competes for the hashing slot,
// so a flood against one name, or against unknown ones, delays another user by one turn.
type line struct {
	head    chan struct{}
	waiting map[fingerprint]*attempt
}

// attempt is one check, shared by all who present the same credentials meanwhile.
type attempt struct {
	done chan struct{}
	good bool
}

// New returns an Authenticator of the users in whatever state is current.
func New(state func() *access.State, log *slog.Logger) *Authenticator {
	return &Authenticator{
		state:    state,
		log:      log,
		refusals: liblog.NewThrottle(log, time.Second),
		key:      []byte(rand.Text()),
		lines:    map[string]*line{},
		slot:     make(chan struct{}, 1),
	}
}

// LogRefusal records that a client could not log in.
func (a *Authenticator) LogRefusal(client, user string, reason error) {
	const longestName = 255
	a.refusals.Log(slog.LevelWarn, "login refused", "client", client, "user", user[:min(len(user), longestName)], "reason", reason)
}

// Password checks a login by password, from a loopback address or not.
func (a *Authenticator) Password(ctx context.Context, user, password string, loopback bool) error {
	u := a.state().User(user)
	if u != nil {
		if err := a.checkOrigin(user, loopback); err != nil {
			return err
		}
	}
	login := a.fingerprint(u.GetPassword(), password)
	if known, _ := a.verified.Load(user); u != nil && known == login {
		return nil
	}
	try, err := a.enqueue(u, password, login)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ErrBusy
	case <-try.done:
	}
	if !try.good {
		return ErrRefused
	}
	return nil
}

// External checks a login whose name a client certificate has proved.
func (a *Authenticator) External(user string, loopback bool) error {
	if a.state().User(user) == nil {
		return fmt.Errorf("the certificate names '%s', who is not a user", user)
	}
	return a.checkOrigin(user, loopback)
}

func (a *Authenticator) checkOrigin(user string, loopback bool) error {
	if loopback || !a.state().LoopbackOnly(user) {
		return nil
	}
	now, last := time.Now().UnixNano(), a.lastWarning.Load()
	if now-last > int64(warningInterval) && a.lastWarning.CompareAndSwap(last, now) {
		a.log.Warn("refused a remote login: this user "+ErrLoopbackOnly.Error(), "user", user, "hint", createUserHint)
	}
	return fmt.Errorf("user '%s' %w: %s", user, ErrLoopbackOnly, createUserHint)
}

// fingerprint covers the stored hash, so that changing a password forgets the old one.
func (a *Authenticator) fingerprint(stored *adminpb.Password, password string) fingerprint {
	mac := hmac.New(sha256.New, a.key)
	fmt.Fprintf(mac, "%d %x %s", stored.GetAlgorithm(), stored.GetHash(), password)
	return fingerprint(mac.Sum(nil))
}

// enqueue starts or joins a check. Unknown users share the line of the empty name.
func (a *Authenticator) enqueue(u *adminpb.User, password string, login fingerprint) (*attempt, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	l := a.lines[u.GetName()]
	if l == nil {
		l = &line{head: make(chan struct{}, 1), waiting: map[fingerprint]*attempt{}}
		a.lines[u.GetName()] = l
	}
	if try := l.waiting[login]; try != nil {
		return try, nil
	}
	if len(l.waiting) >= maxWaiting {
		return nil, ErrBusy
	}
	try := &attempt{done: make(chan struct{})}
	l.waiting[login] = try
	go func() {
		l.head <- struct{}{}
		a.slot <- struct{}{}
		began := time.Now()
		if try.good = check(u, password); try.good {
			a.verified.Store(u.Name, login)
		}
		a.leave(u.GetName(), login)
		close(try.done)
		if !try.good {
			a.restAfterFailure(time.Since(began))
		}
		<-a.slot
		<-l.head
	}()
	return try, nil
}

func (a *Authenticator) leave(name string, login fingerprint) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.lines[name].waiting, login)
	if len(a.lines[name].waiting) == 0 {
		delete(a.lines, name)
	}
}

func check(u *adminpb.User, password string) bool {
	if len(u.GetPassword().GetHash()) == 0 {
		_, _ = HashPassword(password) // Takes as long as a real check, which hides who exists.
		return false
	}
	return verify(u.Password, password)
}

func (a *Authenticator) restAfterFailure(work time.Duration) {
	if time.Since(a.lastFailure) > failureMemory {
		a.failures = 0
	}
	if a.failures++; a.failures > freeFailures {
		time.Sleep(restFactor * max(work, leastWork))
	}
	a.lastFailure = time.Now()
}
