package harness

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const capInterval = 5 * time.Millisecond

// Memory reads a line of Linux's account, in bytes: VmRSS is now, and VmHWM is the peak.
func (p *Process) Memory(line string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), line+":")
	var kibibytes int64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10, err
}

// Peak returns the largest resident size that any run of any node has had under Config.MemoryCap.
func (c *Cluster) Peak() int64 { return c.peak.Load() }

// enforceCap does what a container would. It goes by the peak, so no burst between two looks escapes it.
func (c *Cluster) enforceCap(name string, p *Process) {
	done := make(chan struct{})
	c.t.Cleanup(func() {
		p.Kill()
		<-done
	})
	go func() {
		defer close(done)
		for ; p.Running(); time.Sleep(capInterval) {
			peak, _ := p.Memory("VmHWM") // A process that is ending has none.
			for known := c.peak.Load(); peak > known && !c.peak.CompareAndSwap(known, peak); {
				known = c.peak.Load()
			}
			if peak > c.config.MemoryCap {
				c.t.Errorf("%s was killed for taking %d MiB, past its cap of %d MiB", name, peak>>20, c.config.MemoryCap>>20)
				p.exitExpected.Store(true)
				_ = p.cmd.Process.Kill() // Fails only if it is gone already.
				return
			}
		}
	}()
}
