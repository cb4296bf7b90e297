package auth

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/bcrypt"

	"warren/fsm/access"
	"warren/fsm/feature"
	"warren/proto/adminpb"
)

type fixture struct {
	*Authenticator
	t     *testing.T
	state *access.State
	log   bytes.Buffer
}

func newFixture(t *testing.T, users ...string) *fixture {
	f := &fixture{t: t, state: new(access.State)}
	f.Authenticator = New(func() *access.State { return f.state }, slog.New(slog.NewTextHandler(&f.log, nil)))
	for _, user := range users {
		f.setPassword(user, "right")
	}
	return f
}

func (f *fixture) setPassword(user, password string) {
	hash, _ := bcrypt.GenerateFromPassword(bcryptInput(password), bcrypt.MinCost)
	f.state, _ = f.state.Put(&adminpb.Definitions{Users: []*adminpb.User{{Name: user, Password: &adminpb.Password{Hash: hash}}}}, feature.Of(feature.Latest))
}

func (f *fixture) want(user, password string, want error) {
	f.t.Helper()
	if err := f.Password(f.t.Context(), user, password, false); !errors.Is(err, want) {
		f.t.Errorf("%s with %q: got %v, want %v", user, password, err, want)
	}
}

func TestAChangedPasswordIsForgotten(t *testing.T) {
	f := newFixture(t, "u")
	f.want("u", "right", nil)
	f.want("u", "wrong", ErrRefused)
	f.want("nobody", "right", ErrRefused)
	long := strings.Repeat("x", 100)
	f.setPassword("u", long+"a")
	f.want("u", "right", ErrRefused)
	f.want("u", long+"b", ErrRefused)
	f.want("u", long+"a", nil)
}

func TestAHashOfRabbitMQVerifies(t *testing.T) {
	hash, _ := base64.StdEncoding.DecodeString("TEEsTltAqqTuHJUNAQYmxcpsMz7YAqgrUeWSda10d1IkqvNA") // Made by 4.2.5.
	stored := &adminpb.Password{Algorithm: adminpb.Password_SALTED_SHA256, Hash: hash}
	if !WellFormed(stored) || !verify(stored, "p") || verify(stored, "q") {
		t.Error("it should take p alone")
	}
}

func TestGuestIsToldOnceInTheLogHowToCreateAUser(t *testing.T) {
	f := newFixture(t, "guest")
	if err := f.Password(t.Context(), "guest", "right", true); err != nil {
		t.Fatal(err)
	}
	f.want("guest", "right", ErrLoopbackOnly)
	if err := f.External("guest", false); !strings.Contains(fmt.Sprint(err), "warren users add") {
		t.Errorf("got %v", err)
	}
	if log := f.log.String(); strings.Count(log, "warren users add") != 1 || strings.Contains(log, "right") {
		t.Errorf("logged %s", log)
	}
}

func TestAFloodHoldsUpOnlyTheNameThatItTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "target", "known", "storm")
		f.want("known", "right", nil)
		f.slot <- struct{}{} // No hashing from here on.
		var waiting sync.WaitGroup
		for i := range maxWaiting {
			waiting.Go(func() { f.want("target", fmt.Sprint(i), ErrRefused) })
		}
		for range 10 * maxWaiting {
			waiting.Go(func() { f.want("storm", "right", nil) })
		}
		synctest.Wait()
		f.want("target", "one more", ErrBusy)
		f.want("known", "right", nil)
		if checks := len(f.lines["storm"].waiting); checks != 1 {
			t.Errorf("equal logins wait for %d checks", checks)
		}
		<-f.slot
		waiting.Wait()
		time.Sleep(time.Minute) // Of the test's own clock, for the last rest to end.
	})
}

func TestLocalRequest(t *testing.T) {
	for request, want := range map[[3]string]bool{
		{"127.0.0.1:1", "localhost:15672"}:        true,
		{"[::1]:1", "[::1]:15672"}:                true,
		{"[::ffff:127.0.0.1]:1", "127.0.0.2"}:     true,
		{"127.0.0.1:1", "localhost.example"}:      false,
		{"127.0.0.1:1", "192.0.2.1:15672"}:        false,
		{"192.0.2.1:1", "localhost"}:              false,
		{"127.0.0.1:1", "localhost", "192.0.2.1"}: false,
	} {
		r := &http.Request{RemoteAddr: request[0], Host: request[1], Header: http.Header{"X-Forwarded-For": {request[2]}}}
		if LocalRequest(r) != want {
			t.Errorf("%v: want %v", request, want)
		}
	}
}

func TestGuessingIsSlowEvenIfTheHashIsQuick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // Here hashing takes no time at all.
		f, began := newFixture(t, "u"), time.Now()
		for i := range freeFailures + 2 {
			f.want("u", fmt.Sprint(i), ErrRefused)
		}
		if rested := time.Since(began); rested != restFactor*leastWork {
			t.Errorf("the last guess waited for %v", rested)
		}
		f.want("u", "right", nil) // It outlasts the last rest.
	})
}
