package bench

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"golang.org/x/text/language"
	textmessage "golang.org/x/text/message"
)

// Figure formats a measurement with thousands marked, and decimals only up to three digits.
func Figure(value float64) string {
	decimals := 0
	if value > 0 {
		decimals = min(max(2-int(math.Floor(math.Log10(value))), 0), 3)
	}
	return textmessage.NewPrinter(language.English).Sprintf("%.*f", decimals, value)
}

func printProgress(w io.Writer, elapsed time.Duration, second Interval) {
	line := fmt.Sprintf("%4.0fs  published %9s/s  consumed %9s/s", elapsed.Seconds(), Figure(second.PublishRate), Figure(second.ConsumeRate))
	if l := second.Delivery; l != nil {
		line += fmt.Sprintf("  median %6s ms  p99 %6s ms", Figure(l.Median), Figure(l.P99))
	}
	_, _ = fmt.Fprintln(w, line) // Progress is not worth ending a run for.
}

func printResult(w io.Writer, workload *Workload, r *Result) error {
	var out strings.Builder
	rate := func(label string, rate float64) {
		fmt.Fprintf(&out, "%-12s%10s messages/s  %8s MB/s\n", label, Figure(rate), Figure(rate*float64(workload.Size)/1e6))
	}
	latency := func(label string, l *Latency) {
		if l != nil {
			fmt.Fprintf(&out, "%-12smedian %s, p95 %s, p99 %s, p99.9 %s, max %s ms\n",
				label, Figure(l.Median), Figure(l.P95), Figure(l.P99), Figure(l.P999), Figure(l.Max))
		}
	}
	rate("Published", r.PublishRate)
	rate("Consumed", r.ConsumeRate)
	latency("To confirm", r.Confirm)
	latency("To delivery", r.Delivery)
	if workload.Consumers > 0 {
		fmt.Fprintf(&out, "%-12s%s ms at most between deliveries\n", "Pause", Figure(r.LongestPause))
		fmt.Fprintf(&out, "%-12s%d deliveries: %d lost, %d duplicated, %d reordered\n", "Checked", r.Consumed, r.Lost, r.Duplicated, r.Reordered)
	}
	_, err := io.WriteString(w, out.String())
	return err
}
