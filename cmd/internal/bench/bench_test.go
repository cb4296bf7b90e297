package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func execute(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer
	cmd := Command()
	cmd.SilenceUsage = true
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.ExecuteContext(ctx)
	return out.String(), err
}

// atThird changes what the third publish delivers.
func atThird(change func(body []byte) [][]byte) func(uint64, []byte) [][]byte {
	return func(n uint64, body []byte) [][]byte {
		if n == 3 {
			return change(body)
		}
		return [][]byte{body}
	}
}

func swapThirdAndFourth() func(uint64, []byte) [][]byte {
	var held []byte
	return func(n uint64, body []byte) [][]byte {
		switch n {
		case 3:
			held = body
			return nil
		case 4:
			return [][]byte{body, held}
		}
		return [][]byte{body}
	}
}

func TestEachFaultIsCountedAndFailsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		broker *fakeBroker
		want   Result
	}{
		"none":      {&fakeBroker{}, Result{}},
		"nack":      {&fakeBroker{nack: 3}, Result{Nacked: 1}},
		"loss":      {&fakeBroker{fault: atThird(func([]byte) [][]byte { return nil })}, Result{Lost: 1}},
		"duplicate": {&fakeBroker{fault: atThird(func(b []byte) [][]byte { return [][]byte{b, b} })}, Result{Duplicated: 1}},
		"cut body":  {&fakeBroker{fault: atThird(func(b []byte) [][]byte { return [][]byte{b[:500]} })}, Result{Corrupted: 1, Lost: 1}},
		"stranger":  {&fakeBroker{fault: atThird(func(b []byte) [][]byte { return [][]byte{bytes.Repeat([]byte{9}, len(b)), b} })}, Result{Corrupted: 1}},
		"swap":      {&fakeBroker{fault: swapThirdAndFourth()}, Result{Reordered: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The run lasts until the broker has seen 200 messages, and ends as by Ctrl-C.
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			fault := c.broker.fault
			c.broker.fault = func(n uint64, body []byte) [][]byte {
				if n == 200 {
					interrupt()
				}
				if fault == nil {
					return [][]byte{body}
				}
				return fault(n, body)
			}

			out, err := execute(ctx, c.broker.start(t), "--json", "--warmup=0", "--duration=0", "--window=7", "--patience=3s")
			var got Result
			if jsonErr := json.Unmarshal([]byte(out), &got); jsonErr != nil {
				t.Fatalf("printed %q and returned %v", out, err)
			}
			faults := Result{Nacked: got.Nacked, Lost: got.Lost, Duplicated: got.Duplicated, Reordered: got.Reordered, Corrupted: got.Corrupted}
			if faults != c.want || (err == nil) != (name == "none") {
				t.Errorf("got %s and error %v", out, err)
			}
			if got.Published < 200 || got.Consumed != got.Published-got.Lost-got.Nacked {
				t.Errorf("the counts do not add up: %s", out)
			}
			if n := c.broker.queueCount(); n != 0 {
				t.Errorf("%d queues were left behind", n)
			}
		})
	}
}

func TestRateIsNeverExceeded(t *testing.T) {
	start := time.Now()
	out, err := execute(t.Context(), new(fakeBroker).start(t), "--json", "--warmup=0", "--duration=200ms", "--rate=100")
	var got Result
	if err != nil || json.Unmarshal([]byte(out), &got) != nil {
		t.Fatalf("printed %q and returned %v", out, err)
	}
	if most := 1 + int64(100*time.Since(start).Seconds()); got.Published > most {
		t.Errorf("published %d, where the rate allows %d", got.Published, most)
	}
}

func TestFailedSetupSaysWhyAndLeavesNothing(t *testing.T) {
	broker := new(fakeBroker)
	_, err := execute(t.Context(), broker.start(t), "--exchange=direct")
	if err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED - no binding") || broker.queueCount() != 0 {
		t.Errorf("got %v, with %d queues left", err, broker.queueCount())
	}
}

func TestBadInputIsNamed(t *testing.T) {
	url := new(fakeBroker).start(t)
	for args, want := range map[string]string{
		url + " --size=-1":                  "--size must be from 0",
		url + " --queues=3 --consumers=2":   "3 queues need at least as many --consumers",
		url + " --prefetch=5 --ack-every=6": "--ack-every above --prefetch",
		url + " --exchange=wild":            "--exchange must be",
		url + " --bindings=5":               "--bindings needs",
		url + " --rate=NaN":                 "--rate must be",
		url + " --queue-arg=x":              "--queue-arg must be NAME=VALUE",
		"amqp://me:secret%@127.0.0.1:x":     "bad broker URL",
	} {
		_, err := execute(t.Context(), strings.Fields(args)...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	var h histogram
	h.add(time.Hour, 5)
	before := h.snapshot()
	for i := range time.Duration(10_000) {
		h.add((i+1)*time.Millisecond, 1)
	}
	count, got := h.snapshot().since(before)
	for want, got := range map[float64]float64{10_000: got.Max, 9990: got.P999, 9900: got.P99, 9500: got.P95, 5000: got.Median} {
		if count != 10_000 || math.Abs(got/want-1) > 0.01 {
			t.Errorf("got %v of %d events, want %v", got, count, want)
		}
	}
	if bucketOf(math.MaxInt64) >= bucketCount || bucketOf(-1) != 0 {
		t.Error("an extreme time has no bucket")
	}
}

func TestSequenceSetForgetsItsStartAndStillKnowsIt(t *testing.T) {
	var set sequenceSet
	const count = 64 * 20
	for _, wantNew := range []bool{true, false} {
		for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
			if set.add(int64(n)) != wantNew {
				t.Fatalf("%d: want new to be %v", n, wantNew)
			}
		}
	}
	if len(set.words) != 0 {
		t.Errorf("kept %d words", len(set.words))
	}
}

func TestStampTravelsInTheIDOfAShortMessage(t *testing.T) {
	want := stamp{publisher: maxClients - 1, sequence: 1 << 40, sent: time.Hour}
	for _, size := range []int{0, stampSize - 1, stampSize, 1000} {
		m := newMessage(&Topology{workload: Workload{Size: size, Priorities: 3}}, 0)
		var got stamp
		allocations := testing.AllocsPerRun(10, func() {
			m.restamp(want)
			got, _ = readStamp(m.encoded, m.body)
		})
		if got != want || allocations != 0 {
			t.Errorf("size %d: read %+v with %v allocations", size, got, allocations)
		}
	}
}

func TestFiguresKeepThreeDigits(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 0.2123: "0.212", 7.456: "7.46", 34.56: "34.6", 1234567.8: "1,234,568"} {
		if got := Figure(value); got != want {
			t.Errorf("%v is %s, want %s", value, got, want)
		}
	}
}
