package transport

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAFollowerThatNobodyAwaitsIsHeldBack(t *testing.T) {
	for name, c := range map[string]struct {
		after func(*pace)
		want  time.Duration
	}{
		"its answer was not needed": {func(*pace) {}, spareInterval},
		"its answer was needed":     {func(p *pace) { p.answered(time.Now(), true) }, 0},
		"the log has been idle":     {func(*pace) { time.Sleep(spareInterval) }, 0},
		"it has just proposed":      {(*pace).noteProposal, 0},
		"it proposes meanwhile":     {func(p *pace) { time.AfterFunc(spareInterval/4, p.noteProposal) }, spareInterval / 4},
		"it proposed long ago": {func(p *pace) {
			p.noteProposal()
			<-p.hurry
			time.Sleep(2 * busyFor)
			p.answered(time.Now(), false)
		}, spareInterval},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPace()
			p.answered(time.Now(), false)
			c.after(p)
			began := time.Now()
			if p.awaitTurn(); time.Since(began) != c.want {
				t.Errorf("%s: held back for %v, want %v", name, time.Since(began), c.want)
			}
		})
	}
}
