package manage

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"warren/node/allowance"
)

const (
	// freeBytes is what a request may use without asking, so that small ones never wait.
	freeBytes = 64 << 10
	// maxStall is how long a client that holds room may stall while nobody else wants it.
	maxStall      = time.Minute
	watchInterval = 250 * time.Millisecond
	// writePiece lets a slow client show progress within a large answer.
	writePiece = 64 << 10
)

// TooLargeError refuses what cannot fit in a node's memory.
type TooLargeError struct{ Needs, Has int64 }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("this needs at least %d MiB of memory, and this node's --memory-limit leaves %d MiB for it: "+
		"send it in parts, or raise the limit", e.Needs>>20+1, e.Has>>20)
}

// CheckFit refuses something that takes n bytes, if requests could never have so many.
func CheckFit(a *allowance.Allowance, n int64) error {
	if most := a.Requests.Most(); n > most {
		return &TooLargeError{n, most}
	}
	return nil
}

// loan is what one HTTP request has of the node's allowance. It only grows, and is repaid when the
// request ends. A nil loan, that of the node's own work, takes nothing.
type loan struct {
	ctx    context.Context
	share  *allowance.Share
	holder allowance.Holder
	asked  int64
	held   int

	client   *http.ResponseController
	pace     allowance.Pace
	watching sync.WaitGroup
}

type loanKey struct{}

// Lend lets the requests that next serves draw on the node's allowance. It cuts off a client that
// is slow in sending or reading while others wait for the room.
func (s *Service) Lend(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, end := context.WithCancel(context.WithoutCancel(r.Context()))
		l := &loan{ctx: r.Context(), share: s.config.Allowance.Requests, client: http.NewResponseController(w)}
		l.watching.Go(func() { l.watch(ctx) })
		defer func() {
			end()
			l.watching.Wait()
			l.holder.Release(l.share, l.held)
		}()
		r = r.WithContext(context.WithValue(r.Context(), loanKey{}, l))
		r.Body = pacedBody{r.Body, &l.pace}
		next.ServeHTTP(pacedWriter{w, &l.pace}, r)
	})
}

func (l *loan) watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		lag := l.pace.Lag()
		if lag > allowance.Grace && l.holder.Holds(l.share) > 0 && (lag > maxStall || l.share.Contended()) {
			// They fail only if the socket has.
			_ = l.client.SetReadDeadline(time.Now())
			_ = l.client.SetWriteDeadline(time.Now())
		}
	}
}

// most returns the largest loan there is. A request that needs more has the share to itself.
func (l *loan) most() int64 { return l.share.Most() }

// owing returns what the loan lacks if n more bytes are asked for.
func (l *loan) owing(n int64) int {
	if l == nil || l.asked+n <= freeBytes {
		return 0
	}
	return int(min(l.asked+n, l.most())) - l.held
}

// tryTake takes n bytes unless it would have to wait.
func (l *loan) tryTake(n int64) bool {
	owing := l.owing(n)
	if owing > 0 && !l.holder.TryTake(l.share, owing) {
		return false
	}
	if l != nil {
		l.asked, l.held = l.asked+n, l.held+owing
	}
	return true
}

// take waits its turn for n bytes. It abandons a request that ends meanwhile, which nobody is left to answer.
func (l *loan) take(n int64) {
	if l.tryTake(n) {
		return
	}
	owing := l.owing(n)
	if l.holder.Take(l.ctx, l.share, owing) != nil {
		panic(http.ErrAbortHandler)
	}
	l.asked, l.held = l.asked+n, l.held+owing
}

// Reserve waits until there is room for the request to use n more bytes.
func (a *Actor) Reserve(n int64) { a.service.loan.take(n) }

// ReserveAll is Reserve for something that had better be refused than exceed the allowance.
func (a *Actor) ReserveAll(n int64) error {
	if err := CheckFit(a.service.config.Allowance, a.service.loan.asked+n); err != nil {
		return err
	}
	a.Reserve(n)
	return nil
}

type pacedBody struct {
	io.ReadCloser
	pace *allowance.Pace
}

func (b pacedBody) Read(p []byte) (n int, err error) {
	b.pace.Begin()
	defer func() { b.pace.End(n) }()
	return b.ReadCloser.Read(p)
}

type pacedWriter struct {
	http.ResponseWriter
	pace *allowance.Pace
}

func (w pacedWriter) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		w.pace.Begin()
		n, err = w.ResponseWriter.Write(p[written:min(len(p), written+writePiece)])
		w.pace.End(n)
	}
	return written, err
}

// Unwrap serves http.ResponseController.
func (w pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
