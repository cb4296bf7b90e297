//go:build clients

package clients

import (
	"os"
	"slices"
	"strings"
	"testing"

	"warren/test/harness"
)

// examples maps each language to the way to run its tutorials, publisher or consumer.
var examples = map[string]func(t *testing.T, name string) harness.Command{
	"go": func(t *testing.T, name string) harness.Command { return goProgram(t, "examples/go/"+name) },
	"python": func(_ *testing.T, name string) harness.Command {
		return python(inRepository("examples/python/" + name + ".py"))
	},
	"java": func(t *testing.T, name string) harness.Command {
		return amqpClient(t, "example."+strings.ToUpper(name[:1])+name[1:])
	},
	"spring": func(t *testing.T, name string) harness.Command {
		return springExample(newest(t, "SPRING_BOOT_VERSIONS"), name)
	},
}

func TestExampleTutorials(t *testing.T) {
	group(t)
	want, err := os.ReadFile("testdata/tutorials.txt")
	must(t, err)
	for language, example := range examples {
		t.Run(language, func(t *testing.T) {
			got := newBroker(t).run(example(t, "tutorials"))
			if strings.Contains(got, "second worker: task 1\n") { // Spring starts its listeners in any order.
				got = strings.NewReplacer("first worker", "second worker", "second worker", "first worker").Replace(got)
			}
			// Listeners may run side by side, so the order of the lines is free.
			if !slices.Equal(slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(string(want)))) {
				t.Errorf("got:\n%swant:\n%s", got, want)
			}
		})
	}
}

func TestExampleFailover(t *testing.T) {
	group(t)
	for language, example := range examples {
		t.Run(language, func(t *testing.T) {
			b := newBroker(t)
			checkFailover(b, b.start(example(t, "publisher")), b.start(example(t, "consumer")))
		})
	}
	oldest := versions(t, "SPRING_BOOT_VERSIONS")[0]
	t.Run("spring-"+oldest, func(t *testing.T) {
		b := newBroker(t)
		checkFailover(b, b.start(springExample(oldest, "publisher")), b.start(springExample(oldest, "consumer")))
	})
}
